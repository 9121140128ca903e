"""The lists and the class files that lie with shards."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from checkpoints.errors import some
from zoo.data.class_files import ClassFile
from zoo.data.folder_lists import names_any
from zoo.data.layout import (
    LISTS_OF_ALL,
    files_called,
    lists_about_splits,
    lists_of_splits,
    usual_class_files,
    usual_lists,
    usual_lists_for,
)
from zoo.data.lists import parse_list
from zoo.data.locate import MediaFolder
from zoo.data.media import DataError
from zoo.data.options import ALL_SPLITS, DataOptions
from zoo.data.packed.finding import Shards
from zoo.data.packed.kinds import has_shard_suffix
from zoo.data.packed.tar_folder import TarFolder
from zoo.data.packed.tar_members import Member
from zoo.data.rows import Rows
from zoo.data.split_choice import for_purpose
from zoo.data.split_words import possible_splits, split_of
from zoo.data.text import read_text

_FOLDERS_OF_SHARDS = ("data", "shards")
_ROWS_TO_TRY = 1000


@dataclass(frozen=True)
class Beside:
    lists: list[Path]
    class_files: list[ClassFile]


def files_beside(shards: Shards, options: DataOptions, video: bool) -> Beside:
    """Of the chosen shards."""
    return Beside(_lists_beside(shards, options), _class_files_beside(shards, options, video))


def lists_loose_files(shards: Shards, options: DataOptions, video: bool) -> bool:
    """Whether the folder's list names files on disk, in it or elsewhere. Then the archives only lie about."""
    if not shards.source.is_dir():
        return False
    media = MediaFolder(shards.source, video)
    if options.labels:
        return _names_files_on_disk(Path(options.labels), media, options)
    lists = [
        *lists_of_splits(media.root, options.splits),
        *usual_lists(media, "validation", options.encoding),
        *usual_lists_for("training", media.root),
    ]
    return any(_names_files_on_disk(path, media, options) for path in dict.fromkeys(lists))


def _names_files_on_disk(path: Path, media: MediaFolder, options: DataOptions) -> bool:
    with suppress(DataError):
        files = parse_list(read_text(path, options.encoding), media, options.columns).files
        if files and all(map(has_shard_suffix, files)):  # an index of the shards
            return False
        if files:
            sample = files[:: len(files) // _ROWS_TO_TRY + 1]
            return bool(
                media.count_as_written(sample) or media.count_by_stem(files) or any(map(media.has_stem, sample))
            )
    return bool(media.samples)


def _lists_beside(shards: Shards, options: DataOptions) -> list[Path]:
    """Those of the outermost folder that has any, from the data's folder down to the chosen shards.

    Only the samples can show whether a labels.txt among them is a class file.
    """
    if not shards.source.is_dir() or options.labels:
        return []
    lowest = Path(os.path.commonpath([file.parent for file in shards.files]))
    for folder in reversed(_up_to(lowest, shards.source)):
        of_splits = [*lists_about_splits(folder), *lists_of_splits(folder, options.splits)]
        of_splits += usual_lists_for("training", folder) + usual_lists_for("validation", folder)
        is_about_other_shards = {split_of(path.stem) for path in of_splits}.isdisjoint(map(split_of, shards.splits))
        if shards.has_other_splits and is_about_other_shards:
            of_splits = []
        if lists := [*of_splits, *files_called(folder, LISTS_OF_ALL)]:
            return sorted(set(lists))
    return []


def with_unread_lists(rows: Rows, beside: Beside, shards: Shards, options: DataOptions, remedy: str) -> Rows:
    """For shards that hold their own labels. What a list gives to the other job is not taken unasked."""
    is_training = options.purpose == "training"
    other_splits = ("validation", "test") if is_training else ("training",)
    are_for_the_job = bool(for_purpose(possible_splits(shards.splits), options))
    # The lists are then about other shards, whose samples may have the same names.
    are_set_apart = are_for_the_job and (shards.has_other_splits or not is_training)
    if options.split is None and not are_set_apart:
        for path in beside.lists:
            if split_of(path.stem) in other_splits and names_any(path, rows.files):
                raise DataError(
                    f"{path} gives samples in the shards of {shards.source} to another split: {remedy}, "
                    f"or pass {options.split_flag} {ALL_SPLITS} to take them for {options.purpose} too"
                )
    class_files = [Path(options.class_file or ""), *(class_file.path for class_file in beside.class_files)]
    if unread := [path.name for path in beside.lists if path not in class_files]:
        return replace(rows, notes=[*rows.notes, f"the shards' own labels were read, and not {some(unread)}"])
    return rows


def _class_files_beside(shards: Shards, options: DataOptions, video: bool) -> list[ClassFile]:
    """From each chosen shard up to the data's folder, and on out of folders such as val/ and data/."""
    if options.class_file:
        return []
    top = shards.folder
    parents = dict.fromkeys(file.parent for file in shards.files)
    places = list(dict.fromkeys(folder for parent in parents for folder in _up_to(parent, top)))
    above = Path(os.path.abspath(top))  # noqa: PTH100
    if split_of(above.name):
        above = above.parent
        places.append(above)
    if above.name in _FOLDERS_OF_SHARDS:
        places.append(above.parent)
    return usual_class_files(places, MediaFolder(top, video), options.encoding, but_not=Path(options.labels or ""))


def class_files_inside(archive: Path, members: list[Member], options: DataOptions, video: bool) -> list[ClassFile]:
    """Those of `members` that are class files."""
    root = TarFolder(archive, [(archive.absolute(), members)]).root
    places = [(root / member.name).parent for member in members]
    found = usual_class_files(places, MediaFolder(root, video), options.encoding, but_not=Path())
    return [replace(class_file, path=Path(class_file.path)) for class_file in found]


def _up_to(folder: Path, top: Path) -> list[Path]:
    inner = folder.relative_to(top)
    return [top / each for each in (inner, *inner.parents)]
