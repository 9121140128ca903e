"""A data set's files and labels as it spells them, before any model's classes come into it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from checkpoints.errors import some
from zoo.data.class_files import ClassFile, read_class_file
from zoo.data.json_lists import is_json_list, parse_json_list
from zoo.data.labels import Vocabulary, composed
from zoo.data.layout import (
    is_split,
    lists_classes,
    split_folders,
    splits_for,
    usual_class_files,
    usual_lists,
    wrapped_folder,
)
from zoo.data.locate import MediaFolder, locate, public_id, tidy
from zoo.data.media import DataError
from zoo.data.options import DataOptions, Purpose
from zoo.data.splits import IMAGENET_VAL_IMAGES, imagenet_val_name
from zoo.data.tables import Table, parse_table
from zoo.data.text import read_text
from zoo.data.walking import LeftOut, sample_kind, walk_media


@dataclass(frozen=True, kw_only=True)
class Rows:
    """One entry per row in each list. A list may repeat a file."""

    root: Path
    source: Path
    """The list, or the folder of class folders."""
    files: list[str]
    """From `root`: where each was found, or else as it is listed."""
    labels: list[list[str]]
    """The columns of labels, which must agree."""
    error_at: Callable[[int, str], DataError]
    """Makes the error for a row and what is wrong with it."""
    columns: str
    """Where the files and the labels stand, in words."""
    labelled_by_folders: bool
    table: Table | None = None
    encoding: str | None = None
    encoding_is_a_guess: bool = False
    by_position: bool = False
    """Whether the list has no names, and was taken for that of ImageNet's validation images."""
    missing: frozenset[str] = frozenset()
    only_present: bool = False
    """Whether the list is a public one, of which the folder holds the part that is meant."""
    class_file: ClassFile | None = None
    """The one that the user named."""
    class_files_beside: list[ClassFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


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
        rows = _from_list(labels, media, options, apart=True)
    elif data.is_dir():
        rows = _from_folder(media, options, vocabulary)
    elif lists_classes(data, vocabulary, options.encoding):
        raise DataError(f"{data} lists classes, not labelled files: pass it as --classes, beside the data")
    else:
        rows = _from_list(data, media, options, apart=False)
    if class_file:
        return replace(rows, class_file=class_file)
    beside = usual_class_files(
        [media.root, *_places_for_a_class_file(rows)], media, options.encoding, but_not=rows.source
    )
    return replace(rows, class_files_beside=beside)


def _places_for_a_class_file(rows: Rows) -> list[Path]:
    places = [rows.root]
    if rows.table:
        places.append(rows.source.parent)
    if is_split(rows.root.absolute().name):
        places.append(rows.root.absolute().parent)
    return places


def _from_folder(media: MediaFolder, options: DataOptions, vocabulary: Vocabulary) -> Rows:
    """By the list that the folder holds under a usual name, or by the folder of the split, or by its class folders."""
    root = media.root
    if lists := usual_lists(media, options.purpose, options.encoding):
        return _from_list(_only_list(root, lists), media, options, apart=False)
    splits = split_folders(root, media.video)
    if splits and not all(map(vocabulary.knows, splits)):
        return _from_folder(MediaFolder(_only_split(root, splits, options.purpose), media.video), options, vocabulary)
    if options.purpose == "training" and (lists := usual_lists(media, "validation", options.encoding)):
        return _from_a_validation_list(_only_list(root, lists), media, options)
    inner = wrapped_folder(root, media.video)
    if inner and not inner.name.isdecimal() and not vocabulary.knows(inner.name):
        return _from_folder(MediaFolder(inner, media.video), options, vocabulary)
    rows = _from_class_folders(media, options.purpose)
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


def _only_list(root: Path, lists: list[Path]) -> Path:
    if len(lists) > 1:
        raise DataError(f"{root} has several lists ({some([path.name for path in lists])}): pass one as --data")
    return lists[0]


def _from_a_validation_list(path: Path, media: MediaFolder, options: DataOptions) -> Rows:
    """For training, and so only where the folder holds nothing else that could be meant."""
    rows = _from_list(path, media, options, apart=False)
    if unlisted := set(media.samples) - set(rows.files):
        raise DataError(
            f"{media.root} has a validation list, no training list, and {len(unlisted):,} samples that {path.name} "
            f"leaves out: name the training list with --labels, or to train on {path.name} pass it as --data"
        )
    return replace(rows, notes=[*rows.notes, f"{path.name} is the only list, so it is what is trained on"])


def _from_class_folders(media: MediaFolder, purpose: Purpose) -> Rows:
    root = media.root
    left_out = LeftOut()
    samples = sorted(walk_media(root, media.video, left_out))
    kind = sample_kind(media.video)
    if not samples:
        raise DataError(f"{root} has no {kind}")
    files = [file for file in samples if "/" in file]
    if not files:
        raise DataError(f"{root} has {kind} but no class folders: name their list with --labels")
    files, notes = _within_class_folders(files, purpose)
    folders = [composed(file.partition("/")[0]) for file in files]
    notes += left_out.notes(media.video)
    if loose := [file for file in samples if "/" not in file]:
        notes.insert(0, f"{len(loose):,} {kind} outside the class folders were left out: {some(loose, 3)}")

    def error_at(row: int, what: str) -> DataError:
        return DataError(f"the class folder {root / folders[row]}: {what}; for a list of labels use --labels")

    return Rows(
        root=root,
        source=root,
        files=files,
        labels=[folders],
        error_at=error_at,
        columns="each folder is a class",
        labelled_by_folders=True,
        notes=notes,
    )


def _within_class_folders(files: list[str], purpose: Purpose) -> tuple[list[str], list[str]]:
    """The files to take, and notes, where each class folder has the same subfolders: splits, or the true classes."""
    if not all(file.count("/") > 1 for file in files):
        return files, []
    pairs = {(file.split("/")[0], file.split("/")[1]) for file in files}
    subfolders = sorted({subfolder for _, subfolder in pairs})
    if len(subfolders) > 1 and all(map(is_split, subfolders)) and (wanted := splits_for(purpose, subfolders)):
        kept = [file for file in files if file.split("/")[1] in wanted]
        return kept, [f"only each class's {some(wanted)} was read: {len(kept):,} of the {len(files):,} files"]
    if 1 < len(subfolders) < len(pairs) == len(subfolders) * len({folder for folder, _ in pairs}):
        return files, [f"each class folder holds {some(subfolders, 3)}: if those are the classes, pass one as the data"]
    return files, []


def _from_list(path: Path, media: MediaFolder, options: DataOptions, apart: bool) -> Rows:
    """`apart` says that the user named the folder and the list separately."""
    file = read_text(path, options.encoding)
    parse = parse_json_list if is_json_list(file) else parse_table
    table = parse(file, media, options.columns)
    _keep_the_split(table, options)
    names = list(map(tidy, table.files)) or _files_by_position(table)
    labelled_by_folders = not table.labels
    labels = [_folders_of(names, table)] if labelled_by_folders else table.labels

    distinct = list(dict.fromkeys(names))
    located, location_notes = locate(media, distinct, apart)
    missing = frozenset(name for name, found in zip(distinct, located, strict=True) if found is None)
    if len(missing) == len(distinct):
        hint = "" if apart else "; if the media lie elsewhere, pass their folder as --data and the list as --labels"
        raise DataError(f"none of the {len(distinct):,} files in {path}, such as {names[0]}, is in {media.root}{hint}")
    moved = {name: found for name, found in zip(distinct, located, strict=True) if found and found != name}

    is_a_guess = options.encoding is None and not file.encoding.startswith(("utf", "ascii"))
    if is_a_guess and not all(map(str.isascii, missing)):
        location_notes.append(f"files are missing whose names were read as {file.encoding}: --encoding names another")

    def error_at(row: int, what: str) -> DataError:
        if labelled_by_folders:
            what = f"this is an unlabelled list, and the file's folder gives no label either: {what}"
        if is_a_guess and not what.isascii():
            what += f"; it was read as {file.encoding}, and --encoding names another"
        return table.error(row, what)

    return Rows(
        root=media.root,
        source=path,
        files=[moved.get(name, name) for name in names] if moved else names,
        labels=[column if all(map(str.isascii, column)) else list(map(composed, column)) for column in labels],
        error_at=error_at,
        columns=table.columns + ("; each file's folder is its class" if labelled_by_folders else ""),
        labelled_by_folders=labelled_by_folders,
        table=table,
        encoding=file.encoding,
        encoding_is_a_guess=is_a_guess,
        by_position=not table.files,
        missing=missing,
        only_present=apart and 2 * len(missing) > len(distinct) and all(map(public_id, distinct)),
        notes=[*table.notes, *location_notes],
    )


def _keep_the_split(table: Table, options: DataOptions) -> None:
    """Of a list that holds the rows of several."""
    splits = list(dict.fromkeys(table.splits))
    wanted = splits_for(options.purpose, splits)
    if wanted == splits:
        return
    if options.columns or len(splits) == 1 or not any(map(is_split, splits)):
        table.notes.append(f"all rows were read for {options.purpose}, and their splits are {some(splits)}")
        return
    if not wanted:
        raise DataError(
            f"{table.path} has the splits {some(splits)}, and none for {options.purpose}: "
            "to take all its rows, name the columns of files and labels with --columns"
        )
    rows = [row for row, split in enumerate(table.splits) if split in wanted]
    table.notes.append(f"only the split {some(wanted)} was read: {len(rows):,} of the {len(table.splits):,} rows")
    table.keep(rows)


def _files_by_position(table: Table) -> list[str]:
    """The files that a list of bare labels is about."""
    if len(table.lines) != IMAGENET_VAL_IMAGES:
        raise without_names(table)
    return [imagenet_val_name(number + 1) for number in range(IMAGENET_VAL_IMAGES)]


def without_names(table: Table) -> DataError:
    return DataError(
        f"{table.path} has {len(table.lines):,} labels and no file names; only ImageNet's "
        f"{IMAGENET_VAL_IMAGES:,} validation labels can be matched to their files by position"
    )


def _folders_of(names: list[str], table: Table) -> list[str]:
    """The labels of a list that has none, as UCF101's test list."""
    if not all("/" in name for name in names):
        raise DataError(
            f"{table.path} is an unlabelled list ({table.columns}): each row needs a file and its label, "
            "or a file in its class's folder; --columns names a column of labels"
        )
    return [name.split("/")[-2] for name in names]
