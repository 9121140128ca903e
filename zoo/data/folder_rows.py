"""The rows of a folder of class folders."""

from collections import Counter
from pathlib import Path

from checkpoints.errors import some
from zoo.data.labels import composed
from zoo.data.layout import split_of, splits_for
from zoo.data.locate import MediaFolder
from zoo.data.media import DataError
from zoo.data.options import Purpose
from zoo.data.rows import Rows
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
    classes = {file.partition("/")[0] for file in files}
    pairs = {(file.split("/")[0], file.split("/")[1]) for file in files if file.count("/") > 1}
    classes_with = Counter(subfolder for _, subfolder in pairs)
    subfolders = sorted(classes_with)
    splits = [name for name in subfolders if split_of(name)]
    if len(set(map(split_of, splits))) > 1 and any(2 * classes_with[name] > len(classes) for name in splits):
        wanted = splits_for(purpose, splits)
        if not wanted:
            raise DataError(
                f"the class folders in {root} have {some(splits)}, and none for {purpose}: name a list with --labels"
            )
        kept = [file for file in files if file.count("/") > 1 and file.split("/")[1] in wanted]
        return kept, [f"only each class's {some(wanted)} was read: {len(kept):,} of the {len(files):,} files"]
    if 1 < len(subfolders) < len(pairs) == len(subfolders) * len(classes):
        return files, [f"each class folder holds {some(subfolders, 3)}: if those are the classes, pass one as the data"]
    return files, []
