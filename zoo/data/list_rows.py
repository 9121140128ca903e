"""The rows of a list, with its files found on disk."""

from pathlib import Path

from zoo.data.labels import composed
from zoo.data.layout import LISTS_OF_ALL
from zoo.data.lists import parse_list
from zoo.data.locate import MediaFolder, locate, public_id, tidy
from zoo.data.media import DataError
from zoo.data.options import DataOptions
from zoo.data.rows import Rows
from zoo.data.split_choice import UNNAMED, choose_splits, flag_for, spelt
from zoo.data.split_words import sure_splits
from zoo.data.splits import IMAGENET_VAL_IMAGES, imagenet_val_name
from zoo.data.tables import Table
from zoo.data.text import read_text


def rows_of_list(path: Path, media: MediaFolder, options: DataOptions, apart: bool) -> Rows:
    """`apart` says that the user named the folder and the list separately."""
    file = read_text(path, options.encoding)
    table = parse_list(file, media, options.columns)
    _keep_the_split(table, options)
    names = list(map(tidy, table.files)) or _files_by_position(table)
    labelled_by_folders = not table.labels
    labels = [_folders_of(names, table)] if labelled_by_folders else table.labels

    distinct = list(dict.fromkeys(names))
    located, location_notes = locate(media, distinct, apart)
    missing = frozenset(name for name, found in zip(distinct, located, strict=True) if found is None)
    if len(missing) == len(distinct):
        flags = f"{'--val' if options.is_held_out else '--data'} and the list as {options.labels_flag}"
        hint = "" if apart else f"; if the media lie elsewhere, pass their folder as {flags}"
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
        missing=missing,
        only_present=apart and 2 * len(missing) > len(distinct) and all(map(public_id, distinct)),
        notes=[*table.notes, *location_notes],
    )


def _keep_the_split(table: Table, options: DataOptions) -> None:
    """Of a list that holds the rows of several, by its column or else by its files' folders."""
    has_a_column = any(table.splits)
    splits = [name or UNNAMED for name in table.splits] if has_a_column else split_folders_of(table.files)
    names = list(dict.fromkeys(splits))
    if not has_a_column and len(set(sure_splits(names).values())) < 2:
        if options.splits:
            raise DataError(f"{table.path} has no column of splits for {flag_for(options.splits, options)}")
        return
    # A list that was made for one job may draw on any folder.
    folders_count = options.split is not None or table.path.name.lower() in LISTS_OF_ALL
    chosen = choose_splits(names, options, table.path) if has_a_column or folders_count else names
    if chosen == names:
        what = "splits" if has_a_column else "folders"
        remedy = f": {options.split_flag} chooses" if len(names) > 1 and options.split is None else ""
        table.notes.append(f"all rows were read for {options.purpose}, and their {what} are {spelt(names)}{remedy}")
        return
    rows = [row for row, split in enumerate(splits) if split in chosen]
    table.notes.append(f"only the split {spelt(chosen)} was read: {len(rows):,} of the {len(splits):,} rows")
    table.keep(rows)


def split_folders_of(files: list[str]) -> list[str]:
    """For each file, the first of its folders that surely is a split."""
    folders = [tidy(file).rpartition("/")[0] for file in files]
    distinct = {folder: folder.split("/") for folder in set(folders)}
    sure = sure_splits({name for names in distinct.values() for name in names})
    split_of_folder = {folder: next(filter(sure.get, names), UNNAMED) for folder, names in distinct.items()}
    return [split_of_folder[folder] for folder in folders]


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
