"""Which list or which class folders the options mean."""

from dataclasses import replace
from pathlib import Path

from checkpoints.errors import some
from zoo.data.class_files import read_class_file
from zoo.data.folder_rows import rows_of_class_folders
from zoo.data.labels import Vocabulary
from zoo.data.layout import (
    lists_classes,
    split_folders,
    split_of,
    splits_for,
    subfolders,
    usual_class_files,
    usual_lists,
    wrapped_folder,
)
from zoo.data.list_rows import rows_of_list
from zoo.data.locate import MediaFolder
from zoo.data.media import DataError
from zoo.data.options import DataOptions, Purpose
from zoo.data.rows import Rows
from zoo.data.walking import walk_media


def read_rows(options: DataOptions, vocabulary: Vocabulary, video: bool) -> Rows:
    """`vocabulary` only helps to tell a class file from a list, and a class from a split."""
    data = Path(options.path)
    labels = None if options.labels is None else Path(options.labels)
    class_path = Path(options.class_file) if options.class_file else None
    if not data.exists():
        raise DataError(f"the data folder or list {data} does not exist")
    if labels and not labels.is_file():
        raise DataError(f"the list of labels {labels} does not exist")
    if labels and not class_path and lists_classes(labels, vocabulary, options.encoding):
        class_path = labels
        labels = None
    if labels and not data.is_dir():
        raise DataError(f"with --labels, --data is the folder of the media, and {data} is a file")
    class_file = read_class_file(class_path, options.encoding) if class_path else None

    media = MediaFolder(data if data.is_dir() else data.parent, video)
    if labels:
        rows = rows_of_list(labels, media, options, apart=True)
    elif data.is_dir():
        rows = _from_folder(media, options, vocabulary)
    elif lists_classes(data, vocabulary, options.encoding):
        raise DataError(f"{data} lists classes, not labelled files: pass it as --classes, beside the data")
    else:
        rows = rows_of_list(data, media, options, apart=False)
    if class_file:
        return replace(rows, class_file=class_file)
    beside = usual_class_files(
        [media.root, *_places_for_a_class_file(rows)], media, options.encoding, but_not=rows.source
    )
    if options.default_class_file and not beside:
        return replace(rows, class_file=read_class_file(options.default_class_file, options.encoding))
    return replace(rows, class_files_beside=beside)


def _places_for_a_class_file(rows: Rows) -> list[Path]:
    places = [rows.root]
    if rows.table:
        places.append(rows.source.parent)
    if split_of(rows.root.absolute().name):
        places.append(rows.root.absolute().parent)
    return places


def _from_folder(media: MediaFolder, options: DataOptions, vocabulary: Vocabulary) -> Rows:
    """By the list that the folder holds under a usual name, or by the folder of the split, or by its class folders."""
    root = media.root
    if lists := usual_lists(media, options.purpose, options.encoding):
        return rows_of_list(_only_list(root, lists), media, options, apart=False)
    splits = split_folders(root, media.video)
    if splits and not all(map(vocabulary.knows, splits)):
        split = _only_split(root, splits, options.purpose)
        if options.purpose == "training" and len(splits) == 1:
            _refuse_a_class_called_like_a_split(split, media.video)
        return _from_folder(MediaFolder(split, media.video), options, vocabulary)
    if options.purpose == "training" and (lists := usual_lists(media, "validation", options.encoding)):
        return _from_a_validation_list(_only_list(root, lists), media, options)
    inner = wrapped_folder(root, media.video)
    if inner and not inner.name.isdecimal() and not vocabulary.knows(inner.name):
        return _from_folder(MediaFolder(inner, media.video), options, vocabulary)
    rows = rows_of_class_folders(media, options.purpose)
    if options.purpose == "validation" and (lists := usual_lists(media, "training", options.encoding)):
        rows.notes.append(f"there is no validation list, so the files in {lists[0].name} are among these")
    return rows


def _only_split(root: Path, splits: list[str], purpose: Purpose) -> Path:
    found = splits_for(purpose, splits)
    if len(found) != 1:
        example = root / (found or splits)[0]
        amount = "several folders" if found else "no folder"
        raise DataError(f"{root} has {amount} for {purpose} ({some(splits)}): pass one as the data, such as {example}")
    return root / found[0]


def _refuse_a_class_called_like_a_split(split: Path, video: bool) -> None:
    """New classes have no model's names to be checked against. A folder with the same subfolders is another split."""
    classes = set(subfolders(split))
    siblings = [split.parent / name for name in subfolders(split.parent) if name != split.name]
    others = [each.name for each in siblings if classes.isdisjoint(subfolders(each)) and any(walk_media(each, video))]
    if others:
        raise DataError(
            f"{split} may be the training split, or a class beside {some(others, 3)}: for the first pass it as --data, "
            "and for the second name a list with --labels"
        )


def _only_list(root: Path, lists: list[Path]) -> Path:
    if len(lists) > 1:
        raise DataError(f"{root} has several lists ({some([path.name for path in lists])}): pass one as --data")
    return lists[0]


def _from_a_validation_list(path: Path, media: MediaFolder, options: DataOptions) -> Rows:
    """For training, and so only where the folder holds nothing else that could be meant."""
    rows = rows_of_list(path, media, options, apart=False)
    if unlisted := set(media.samples) - set(rows.files):
        raise DataError(
            f"{media.root} has a validation list, no training list, and {len(unlisted):,} samples that {path.name} "
            f"leaves out: name the training list with --labels, or to train on {path.name} pass it as --data"
        )
    return replace(rows, notes=[*rows.notes, f"{path.name} is the only list, so it is what is trained on"])
