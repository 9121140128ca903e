"""A labelled data set, from class folders or from a list."""

import hashlib
import re
import statistics
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from checkpoints.card import Split
from checkpoints.checkpoint import Array
from checkpoints.classes import Classes
from checkpoints.errors import some
from zoo.data.class_files import read_class_file
from zoo.data.labels import NUMBERINGS, LabelError, Vocabulary, translate
from zoo.data.locate import locate, public_id, stem, walk_media
from zoo.data.media import DataError
from zoo.data.splits import IMAGENET_VAL_IMAGES, imagenet_val_name, published_split
from zoo.data.tables import MEDIA_SUFFIX, Table, parse_table
from zoo.data.text import read_text

USUAL_LISTS = ("val_list.txt", "val.list", "val.txt", "val.csv", "val_map.txt", "labels.csv", "labels.txt")


@dataclass(frozen=True)
class Dataset:
    root: Path
    files: list[str]
    """Each sample once, from `root`. A file that the list names and the disk lacks is here too."""
    labels: Array
    notes: tuple[str, ...] = ()
    split: Split | None = None

    def __len__(self) -> int:
        return len(self.files)

    def path(self, index: int) -> Path:
        return self.root / self.files[index]

    def digest(self) -> str:
        """Of the file names and labels, by which an interrupted job knows its data again."""
        names = "\n".join(self.files).encode(errors="replace")
        return hashlib.sha256(names + self.labels.tobytes()).hexdigest()

    def subset(self, count: int) -> "Dataset":
        """At most `count` samples, drawn at random but always the same ones."""
        if count >= len(self):
            return self
        chosen = np.sort(np.random.default_rng(0).choice(len(self), count, replace=False))
        notes = (*self.notes, f"a fixed random subset of {count:,} of the {len(self):,} samples")
        return Dataset(self.root, [self.files[index] for index in chosen], self.labels[chosen], notes)


@dataclass(frozen=True)
class _Reader:
    """What holds for the whole data set, whether it comes from folders or from a list."""

    vocabulary: Vocabulary
    video: bool
    numbering: str
    class_file: Mapping[int, str] | None

    def indices(
        self, files: list[str], labels: list[str], error_at: Callable[[int, str], DataError]
    ) -> tuple[Array, list[str]]:
        """Each label's class index, and notes. `error_at` makes the error for a row and what is wrong with it."""
        known_labels = self._known_labels(files, labels)
        try:
            index_of, notes = translate(labels, self.vocabulary, self.numbering, self.class_file, known_labels)
        except LabelError as error:
            raise error_at(labels.index(error.label), str(error)) from None
        return np.array([index_of[label] for label in labels], np.int32), notes

    def _known_labels(self, files: list[str], labels: list[str]) -> dict[int, str]:
        """The labels of those ImageNet validation images whose true class is known, by that class."""
        images = self.vocabulary.classes.first_val_images
        true_class = {stem(imagenet_val_name(number)): index for index, number in enumerate(images)}
        known = {}
        for file, label in zip(files, labels, strict=True):
            if "2012_" in file and stem(file) in true_class:  # the first test only saves time
                known[true_class[stem(file)]] = label
        return known


def read_dataset(
    data: str | Path,
    classes: Classes,
    *,
    video: bool = False,
    labels: str | Path | None = None,
    class_file: str | Path | None = None,
    numbering: str = "auto",
) -> Dataset:
    """Read `data`, a folder or a list. `labels` is a list that lies apart from the folder `data`."""
    data = Path(data)
    if numbering not in NUMBERINGS:
        raise DataError(f"unknown numbering {numbering!r}: choose {', '.join(NUMBERINGS)}")
    if not data.exists():
        raise DataError(f"the data folder or list {data} does not exist")
    if labels is not None and not Path(labels).is_file():
        raise DataError(f"the list of labels {labels} does not exist")
    vocabulary = Vocabulary(classes)
    if labels is not None and class_file is None and _lists_classes(Path(labels), vocabulary):
        class_file = labels
        labels = None
    if labels is not None and not data.is_dir():
        raise DataError(f"with --labels, --data is the folder of the media, and {data} is a file")
    class_names = read_class_file(Path(class_file)) if class_file else None
    reader = _Reader(vocabulary, video, numbering, class_names)
    if labels is not None:
        dataset = _from_list(Path(labels), data, reader, apart=True)
    elif data.is_dir():
        dataset = _from_folder(data, reader)
    elif _lists_classes(data, vocabulary):
        raise DataError(f"{data} lists classes, not labelled files: pass it as --classes, beside the data")
    else:
        dataset = _from_list(data, data.parent, reader, apart=False)
    split = published_split(dataset.files, dataset.labels.tolist())
    return replace(dataset, root=dataset.root.absolute(), split=split)


def label_names(data: Path, labels: Path | None, video: bool) -> list[str]:
    """The labels as the data spells them, sorted; for a model that is yet to learn them."""
    if not data.exists():
        raise DataError(f"the data folder or list {data} does not exist")
    if labels and not labels.is_file():
        raise DataError(f"the data folder or list {labels} does not exist")
    if labels:
        names = _labels_in(labels)
    elif not data.is_dir():
        names = _labels_in(data)
    elif lists := _usual_lists(data):
        names = _labels_in(lists[0])
    else:
        names = {_class_folder(file) for file in walk_media(data, video) if "/" in file}
    if not names:
        raise DataError(f"{data} has no class folders of {'clips' if video else 'images'}: name a list with --labels")
    return sorted(names, key=lambda name: name.zfill(20) if name.isdecimal() else name)


def _labels_in(path: Path) -> set[str]:
    """A spreadsheet's "3.0" is "3"."""
    table = parse_table(path, read_text(path))
    return {re.sub(r"^(\d+)[.,]0+$", r"\1", label) for label in table.labels[0] if label}


def _usual_lists(folder: Path) -> list[Path]:
    return [folder / name for name in USUAL_LISTS if (folder / name).is_file()]


def _class_folder(file: str) -> str:
    return file.partition("/")[0]


def _lists_classes(path: Path, vocabulary: Vocabulary) -> bool:
    """Whether `path` is a class file, and not a list of labelled files."""
    try:
        names = list(read_class_file(path).values())
        if len(names) > 2 * len(vocabulary.classes) or any(MEDIA_SUFFIX.search(name) for name in names):
            return False
        known = {name for name in names if not name.isdecimal() and vocabulary.candidates(name)}
    except DataError:
        return False
    # In a class list nothing stands before the synset; in a list of files the file does.
    return len(known) > 0.9 * len(names) and not re.search(r"[\s,;]n\d{8}\b", names[-1])


def _from_folder(root: Path, reader: _Reader) -> Dataset:
    """By the list that the folder holds under a usual name, or else by its class folders."""
    lists = [path for path in _usual_lists(root) if not _lists_classes(path, reader.vocabulary)]
    if not lists:
        return _from_class_folders(root, reader)
    if len(lists) > 1:
        raise DataError(f"{root} has several lists ({some([path.name for path in lists])}): pass one as --data")
    dataset = _from_list(lists[0], root, reader, apart=False)
    return replace(dataset, notes=(f"the labels come from {lists[0].name}", *dataset.notes))


def _from_class_folders(root: Path, reader: _Reader) -> Dataset:
    not_media: list[str] = []
    media = sorted(walk_media(root, reader.video, not_media))
    kind = "clips or folders of frames" if reader.video else "images"
    if not media:
        raise DataError(f"{root} has no {kind}")
    files = [file for file in media if "/" in file]
    if not files:
        raise DataError(f"{root} has {kind} but no class folders: name their list with --labels")
    folders = [_class_folder(file) for file in files]

    def error_at(row: int, what: str) -> DataError:
        return DataError(f"{root / folders[row]} is not a class folder: {what}; for a list of labels use --labels")

    labels, notes = reader.indices(files, folders, error_at)
    if loose := [file for file in media if "/" not in file]:
        notes.append(f"{len(loose):,} {kind} outside the class folders were left out: {some(loose, 3)}")
    if ignored := sorted(file for file in not_media if "/" in file):
        notes.append(f"{len(ignored):,} files that are not {kind} were left out: {some(ignored, 3)}")
    return Dataset(root, files, labels, tuple(notes))


def _from_list(path: Path, root: Path, reader: _Reader, apart: bool) -> Dataset:
    """`apart` says that the user named the folder `root` and the list separately."""
    table = parse_table(path, read_text(path))
    if not table.files:
        table.files = _files_by_position(table, reader.vocabulary.classes)
    if table.middle:
        _check_frame_counts(table, reader)
    names = [_tidy(name) for name in table.files]
    labels, notes = _agreed_labels(table, names, reader)
    if len(set(names)) < len(names):
        rows = _first_rows(table, names, labels)
        notes.append(f"{len(names) - len(rows):,} repeated rows were counted once")
        names = [names[row] for row in rows]
        labels = labels[rows]

    located, location_notes = locate(root, names, reader.video, apart)
    notes += location_notes
    present = [row for row, file in enumerate(located) if file is not None]
    if not present:
        hint = "" if apart else "; if the media lie elsewhere, pass their folder as --data and the list as --labels"
        raise DataError(f"none of the {len(names):,} files in {path}, such as {names[0]}, is in {root}{hint}")
    files = [file or name for file, name in zip(located, names, strict=True)]
    if apart and 2 * len(present) < len(names) and all(map(public_id, names)):
        # A public data set's whole list beside some of its files: the folder says which are meant.
        notes.append(f"the folder holds a subset of the list: {len(present):,} of its {len(names):,} files")
        files = [files[row] for row in present]
        labels = labels[present]
    return Dataset(root, files, labels, tuple(notes))


def _files_by_position(table: Table, classes: Classes) -> list[str]:
    """The files that a list of bare labels is about."""
    if len(table.lines) != IMAGENET_VAL_IMAGES or not classes.devkit_ids:
        raise DataError(
            f"{table.path} has {len(table.lines):,} labels and no file names; only ImageNet's "
            f"{IMAGENET_VAL_IMAGES:,} validation labels can be matched to their files by position"
        )
    return [imagenet_val_name(number + 1) for number in range(IMAGENET_VAL_IMAGES)]


def _tidy(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./").rstrip("/")


def _agreed_labels(table: Table, names: list[str], reader: _Reader) -> tuple[Array, list[str]]:
    """The class indices of the first column of labels, with which any others must agree, and notes."""
    first_column, *other_columns = table.labels
    labels, notes = reader.indices(names, first_column, table.error)
    for column in other_columns:
        other_labels, _ = reader.indices(names, column, table.error)
        differing = np.flatnonzero(other_labels != labels)
        if differing.size:
            row = int(differing[0])
            raise table.error(row, f"its label columns disagree: {first_column[row]!r} and {column[row]!r}")
    return labels, notes


def _first_rows(table: Table, names: list[str], labels: Array) -> list[int]:
    """The row in which each name first stands. A later one must give it the same label."""
    first_row: dict[str, int] = {}
    for row, name in enumerate(names):
        first = first_row.setdefault(name, row)
        if labels[first] != labels[row]:
            earlier = table.lines[first]
            raise table.error(row, f"{name} has another label on line {earlier}: this is a multi-label list")
    return list(first_row.values())


def _check_frame_counts(table: Table, reader: _Reader) -> None:
    """`path N label` rows give a frame count in PaddleVideo's lists, and two labels in multi-label ones."""
    if not (reader.video and _are_frame_counts(table, len(reader.vocabulary.classes))):
        raise table.error(
            0,
            "two numbers follow the file, so this is a multi-label list; "
            "if the first is a frame count, add the header `file,frames,label` and separate with commas",
        )


def _are_frame_counts(table: Table, class_count: int) -> bool:
    if not all(cell.isdecimal() and len(cell) < 10 for cell in table.middle):
        return False
    counts = [int(cell) for cell in table.middle]
    if min(counts) == 0:
        return False
    # Clips of one length are the rule, and extracted frames lie in folders, without a suffix.
    clips_of_one_length = max(Counter(counts).values())
    alike = clips_of_one_length >= max(2, len(counts) / 3) and statistics.median(counts) >= 25
    in_folders = all(stem(name) == name.rpartition("/")[2].lower() for name in table.files)
    too_high_for_a_label = max(counts) >= class_count
    return alike or in_folders or too_high_for_a_label
