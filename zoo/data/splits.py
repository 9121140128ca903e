"""Recognising the data on which a published accuracy was measured."""

import hashlib
import re
from collections.abc import Sequence

from checkpoints.card import Split
from zoo.data.locate import public_id, stem

IMAGENET_VAL_IMAGES = 50_000
# The SHA-256 of the sorted "id label" lines of the official list.
_DIGESTS: dict[int, tuple[Split, str]] = {
    IMAGENET_VAL_IMAGES: ("imagenet-val", "98eaee0a24b8dd40e0019289d2053b162bb8e1046b0b8725b2782572d427b41d"),
    19_906: ("kinetics-400-val", "115932f5258875ee8e94b7ee89fd20a3084125e4f121a4024f304cb1f956e324"),
}
_UCF101_TEST_CLIPS = 3_783
_UCF101_TEST_NAME = re.compile(r"v_[a-z]+_g0[1-7]_c\d\d")  # split 1 tests on groups 1 to 7


def imagenet_val_name(number: int) -> str:
    return f"ILSVRC2012_val_{number:08d}.JPEG"


def published_split(files: Sequence[str], labels: Sequence[int]) -> Split | None:
    """The split whose files and labels these are, all of them and no others."""
    if len(files) == _UCF101_TEST_CLIPS and all(_UCF101_TEST_NAME.fullmatch(stem(file)) for file in files):
        return "ucf101-test-1"
    if len(files) not in _DIGESTS:
        return None
    split, expected = _DIGESTS[len(files)]
    lines = sorted(f"{public_id(file) or stem(file)} {label}" for file, label in zip(files, labels, strict=True))
    digest = hashlib.sha256("\n".join(lines).encode(errors="replace")).hexdigest()
    return split if digest == expected else None
