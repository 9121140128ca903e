"""The rows of a folder of class folders."""

from pathlib import Path

from checkpoints.errors import some
from zoo.data.labels import composed
from zoo.data.locate import MediaFolder
from zoo.data.media import DataError
from zoo.data.options import Purpose
from zoo.data.rows import Rows
from zoo.data.split_words import Splits, splits_among, splits_for, with_the_unnamed
from zoo.data.walking import LeftOut, sample_kind, walk_media


def rows_of_class_folders(media: MediaFolder, purpose: Purpose) -> Rows:
    root = media.root
    left_out = LeftOut()
    samples = sorted(walk_media(root, media.video, left_out))
    kind = sample_kind(media.video)
    if not samples:
        raise DataError(f"{root} has no {kind}")
    files = [file for file in samples if "/" in file]
    if not files:
        raise DataError(f"{root} has {kind} but no class folders: name their list with --labels")
    files, notes = _within_class_folders(root, files, purpose)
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


def _within_class_folders(root: Path, files: list[str], purpose: Purpose) -> tuple[list[str], list[str]]:
    """The files to take, and notes, where the class folders have the same subfolders: splits, or the true classes."""
    subfolders_of: dict[str, set[str]] = {}
    for file in files:
        subfolders_of.setdefault(file.partition("/")[0], set()).add(_subfolder(file))
    subfolders = sorted(set().union(*subfolders_of.values()))
    if splits := _splits_inside(root, subfolders_of):
        wanted = splits_for(purpose, splits)
        if not wanted:
            raise DataError(
                f"the class folders in {root} have {some(list(splits))}, and none for {purpose}: "
                "name a list with --labels"
            )
        kept = [file for file in files if _subfolder(file) in wanted]
        which = f"each class's {some(wanted)}" if any(wanted) else "what lies in the class folders themselves"
        return kept, [f"only {which} was read: {len(kept):,} of the {len(files):,} files"]
    are_alike = len(subfolders_of) > 1 and all(len(own) == len(subfolders) for own in subfolders_of.values())
    if are_alike and len(subfolders) > 1 and all(subfolders):
        return files, [f"each class folder holds {some(subfolders, 3)}: if those are the classes, pass one as the data"]
    return files, []


def _subfolder(file: str) -> str:
    """Empty for a file that lies in its class's folder itself."""
    _, *folders, _ = file.split("/")
    return folders[0] if folders else ""


def _splits_inside(root: Path, subfolders_of: dict[str, set[str]]) -> Splits:
    """Empty unless each class is divided."""
    subfolders = set().union(*subfolders_of.values())
    splits = splits_among(sorted(subfolders))
    undivided = [name for name, own in subfolders_of.items() if own.isdisjoint(splits)]
    if len(set(splits.values())) < 2:
        is_held_out_apart = not undivided and subfolders == {"", *splits} and "training" not in splits.values()
        return with_the_unnamed(splits) if is_held_out_apart else {}
    if undivided:
        raise DataError(
            f"some class folders in {root} have {some(list(splits))}, and {some(undivided, 3)} not: "
            "divide them all, or name a list with --labels"
        )
    return with_the_unnamed(splits) if "" in subfolders else splits
