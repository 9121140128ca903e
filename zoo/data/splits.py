"""Recognising the data on which a published accuracy was measured."""

import csv
import hashlib
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from checkpoints.card import Split
from zoo.data.locate import public_id, stem

IMAGENET_VAL_IMAGES = 50_000
_IMAGENET_VAL_DIGEST = "98eaee0a24b8dd40e0019289d2053b162bb8e1046b0b8725b2782572d427b41d"
"""Of the sorted "id label" lines of the official list."""
KINETICS_VAL_CLIPS = 19_906
PADDLEVIDEO_VAL_CLIPS = 19_761
"""Videos leave YouTube, so every copy of Kinetics lacks some. PaddleVideo measured its cards on so many."""
_YOUTUBE_ID_LENGTH = 11
_UCF101_TEST_CLIPS = 3_783
_UCF101_TEST_NAME = re.compile(r"v_[a-z]+_g0[1-7]_c\d\d")  # split 1 tests on groups 1 to 7


def imagenet_val_name(number: int) -> str:
    return f"ILSVRC2012_val_{number:08d}.JPEG"


def published_split(files: Sequence[str], labels: Sequence[int]) -> Split | None:
    """The split whose files and labels these are."""
    if len(files) == _UCF101_TEST_CLIPS and all(_UCF101_TEST_NAME.fullmatch(stem(file)) for file in files):
        return "ucf101-test-1"
    if len(files) == IMAGENET_VAL_IMAGES:
        lines = (f"{public_id(file) or stem(file)} {label}" for file, label in zip(files, labels, strict=True))
        return "imagenet-val" if _digest(lines) == _IMAGENET_VAL_DIGEST else None
    if PADDLEVIDEO_VAL_CLIPS <= len(files) <= KINETICS_VAL_CLIPS and _are_from_kinetics_val(files, labels):
        return "kinetics-400-val"
    return None


def counted_samples(split: Split, listed: int, missing: int) -> int:
    """How many samples a published top-1 is out of. One that could not be scored counts as wrong among them."""
    if split == "kinetics-400-val":
        return max(listed - missing, PADDLEVIDEO_VAL_CLIPS)
    return listed


def _are_from_kinetics_val(files: Sequence[str], labels: Sequence[int]) -> bool:
    """Each class has just the official list's clips, or fewer. So few may lack that most classes must be whole."""
    official = _kinetics_val_classes()
    clips: list[set[str]] = [set() for _ in official]
    for file, label in zip(files, labels, strict=True):
        if label >= len(official):
            return False
        clips[label].add(stem(file)[:_YOUTUBE_ID_LENGTH])
    if sum(map(len, clips)) < len(files):
        return False
    classes = zip(clips, official, strict=True)
    return all(len(ids) < count or _digest(ids).startswith(digest) for ids, (count, digest) in classes)


@cache
def _kinetics_val_classes() -> list[tuple[int, str]]:
    """For each class, how many clips the official list has, and how the digest of their ids starts."""
    with Path(__file__).with_name("kinetics-400-val.tsv").open(encoding="ascii", newline="") as file:
        return [(int(row["clips"]), row["digest"]) for row in csv.DictReader(file, delimiter="\t")]


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(sorted(lines)).encode(errors="replace")).hexdigest()
