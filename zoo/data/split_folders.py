"""Folders of splits above the class folders, and how they are told from classes with such a name."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from checkpoints.errors import some
from zoo.data.layout import holds_class_folders, subfolders
from zoo.data.locate import MediaFolder
from zoo.data.media import DataError
from zoo.data.options import Purpose
from zoo.data.split_words import Splits, is_split, split_of, splits_among, splits_for
from zoo.data.walking import walk_media


@dataclass(frozen=True)
class SplitFolder:
    path: Path
    notes: list[str]


def find_split_folder(media: MediaFolder, purpose: Purpose, is_class: Callable[[str], bool]) -> SplitFolder | None:
    """The one for the purpose. None if the folders are classes."""
    root = media.root
    if not any(map(split_of, subfolders(root))):
        return None
    folders = [name for name in subfolders(root) if any(walk_media(root / name, media.video))]
    splits = splits_among(folders)
    if all(map(is_class, splits)) or (len(folders) == 1 and _holds_splits(root / folders[0])):
        return None
    others = [name for name in folders if name not in splits]
    nested = [name for name in splits if holds_class_folders(root / name, media.video)]
    is_one_split = len(set(splits.values())) == 1
    if not nested and ((is_one_split and others) or not any(map(is_split, splits))):
        return None  # such as "train" beside "bus"
    if is_one_split and others and not all(map(is_class, subfolders(root / nested[0]))):
        raise DataError(
            f"{root / nested[0]} may be a split, or a class beside {some(others, 3)}: for the first pass it as --data, "
            "and for the second list the classes in a file, and pass --classes"
        )
    notes = [f"the folders {some(others, 3)} are no splits, and were left out"] if others else []
    return SplitFolder(root / _only_split(root, splits, purpose), notes)


def notes_on_doubtful_classes(media: MediaFolder) -> list[str]:
    """For folders that are learnt as classes, and could be splits that lack their like."""
    return [
        f"{name} was read as one class: if it is a split that holds the classes, pass it as the data"
        for name in subfolders(media.root)
        if split_of(name) and holds_class_folders(media.root / name, media.video)
    ]


def _holds_splits(folder: Path) -> bool:
    """As one called "train_test_split" does."""
    return len(set(splits_among(subfolders(folder)).values())) > 1


def _only_split(root: Path, splits: Splits, purpose: Purpose) -> str:
    """An exact name wins, so "train" does over "trainval" and "train_images"."""
    found = splits_for(purpose, splits)
    if not found:
        raise DataError(
            f"{root} has no folder for {purpose} ({some(list(splits))}): "
            f"pass one as the data, such as {root / next(iter(splits))}"
        )
    exact = [name for name in found if is_split(name) and name.lower() != "trainval"] or found
    if len(exact) > 1:
        raise DataError(
            f"{root} has several folders for {purpose} ({some(exact)}): pass one as the data, such as {root / exact[0]}"
        )
    return exact[0]
