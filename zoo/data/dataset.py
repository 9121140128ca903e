"""A labelled data set, from class folders or from a list."""

import hashlib
import re
import statistics
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from checkpoints.card import Split
from checkpoints.checkpoint import Array
from checkpoints.classes import Classes
from checkpoints.errors import some
from zoo.data.labels import NUMBERINGS, LabelError, Vocabulary, read_class_file, translate
from zoo.data.locate import locate, public_id, stem, walk_media
from zoo.data.media import DataError
from zoo.data.splits import IMAGENET_VAL_IMAGES, imagenet_val_name, published_split
from zoo.data.tables import NAMES_MEDIA, Table, parse_table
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
        return hashlib.sha256("\n".join(self.files).encode(errors="replace") + self.labels.tobytes()).hexdigest()

    def subset(self, count: int) -> "Dataset":
        """At most `count` samples, drawn at random but always the same ones."""
        if count >= len(self):
            return self
        chosen = np.sort(np.random.default_rng(0).choice(len(self), count, replace=False))
        notes = (*self.notes, f"a fixed random subset of {count:,} of the {len(self):,} samples")
        return Dataset(self.root, [self.files[index] for index in chosen], self.labels[chosen], notes)


@dataclass(frozen=True)
class _Reader:
    vocabulary: Vocabulary
    video: bool
    numbering: str
    class_file: Mapping[int, str] | None

    def indices(
        self, files: list[str], labels: list[str], fail: Callable[[int, str], DataError]
    ) -> tuple[Array, list[str]]:
        known = self.vocabulary.classes.first_val_images
        classes = {stem(imagenet_val_name(number)): index for index, number in enumerate(known)}
        named = ((stem(file), label) for file, label in zip(files, labels, strict=True) if "2012_" in file)
        witnesses = {classes[name]: label for name, label in named if name in classes}
        try:
            meaning, notes = translate(labels, self.vocabulary, self.numbering, self.class_file, witnesses)
        except LabelError as error:
            raise fail(labels.index(error.label), str(error)) from None
        return np.fromiter(map(meaning.__getitem__, labels), np.int32, len(labels)), notes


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
        labels, class_file = None, labels
    if labels is not None and not data.is_dir():
        raise DataError(f"with --labels, --data is the folder of the media, and {data} is a file")
    reader = _Reader(vocabulary, video, numbering, read_class_file(Path(class_file)) if class_file else None)
    if labels is not None:
        dataset = _from_list(Path(labels), data, reader, apart=True)
    elif not data.is_dir():
        if _lists_classes(data, vocabulary):
            raise DataError(f"{data} lists classes, not labelled files: pass it as --classes, beside the data")
        dataset = _from_list(data, data.parent, reader, apart=False)
    elif lists := [data / n for n in USUAL_LISTS if (data / n).is_file() and not _lists_classes(data / n, vocabulary)]:
        if len(lists) > 1:
            raise DataError(f"{data} has several lists ({some([p.name for p in lists])}): pass one as --data")
        dataset = _from_list(lists[0], data, reader, apart=False)
        dataset = replace(dataset, notes=(f"the labels come from {lists[0].name}", *dataset.notes))
    else:
        dataset = _from_folders(data, reader)
    return replace(dataset, root=dataset.root.absolute(), split=published_split(dataset.files, dataset.labels.tolist()))


def label_names(data: Path, labels: Path | None, video: bool) -> list[str]:
    """The labels as the data spells them, sorted; for a model that is yet to learn them."""
    if not data.exists() or (labels and not labels.is_file()):
        raise DataError(f"the data folder or list {labels if data.exists() else data} does not exist")
    lists = (
        [labels]
        if labels
        else [data / name for name in USUAL_LISTS if (data / name).is_file()]
        if data.is_dir()
        else [data]
    )
    names = {file.partition("/")[0] for file in walk_media(data, video) if "/" in file} if not lists else set()
    for path in lists[:1]:
        names = {re.sub(r"^(\d+)[.,]0+$", r"\1", label) for label in parse_table(path, read_text(path)).labels[0]} - {
            ""
        }
    if not names:
        raise DataError(f"{data} has no class folders of {'clips' if video else 'images'}: name a list with --labels")
    return sorted(names, key=lambda name: name.zfill(20) if name.isdecimal() else name)


def _lists_classes(path: Path, vocabulary: Vocabulary) -> bool:
    with suppress(DataError):
        names = list(read_class_file(path).values())
        if len(names) <= 2 * len(vocabulary.classes) and not any(map(NAMES_MEDIA, names)):
            known = {name for name in names if not name.isdecimal() and vocabulary.candidates(name)}
            # In a class list nothing stands before the synset; in a list of files the file does.
            return len(known) > 0.9 * len(names) and not re.search(r"[\s,;]n\d{8}\b", names[-1])
    return False


def _from_folders(root: Path, reader: _Reader) -> Dataset:
    ignored: list[str] = []
    found = sorted(walk_media(root, reader.video, ignored))
    kind = "clips or folders of frames" if reader.video else "images"
    files = [file for file in found if "/" in file]
    if not files:
        raise DataError(
            f"{root} has {kind} but no class folders: name their list with --labels"
            if found
            else f"{root} has no {kind}"
        )
    folders = [file[: file.index("/")] for file in files]

    def fail(row: int, what: str) -> DataError:
        return DataError(f"{root / folders[row]} is not a class folder: {what}; for a list of labels use --labels")

    labels, notes = reader.indices(files, folders, fail)
    if loose := [file for file in found if "/" not in file]:
        notes.append(f"{len(loose):,} {kind} outside the class folders were left out: {some(loose, 3)}")
    if ignored := sorted(file for file in ignored if "/" in file):
        notes.append(f"{len(ignored):,} files that are not {kind} were left out: {some(ignored, 3)}")
    return Dataset(root, files, labels, tuple(notes))


def _from_list(path: Path, root: Path, reader: _Reader, apart: bool) -> Dataset:
    table = parse_table(path, read_text(path))
    if not table.files:
        if len(table.lines) != IMAGENET_VAL_IMAGES or not reader.vocabulary.classes.devkit_ids:
            raise DataError(
                f"{path} has {len(table.lines):,} labels and no file names; only ImageNet's "
                f"{IMAGENET_VAL_IMAGES:,} validation labels can be matched to their files by position"
            )
        table.files = [imagenet_val_name(number + 1) for number in range(IMAGENET_VAL_IMAGES)]
    names = [_tidy(name) for name in table.files]
    if table.middle:
        _check_frame_counts(table, reader)
    labels, notes = reader.indices(names, table.labels[0], table.error)
    for column in table.labels[1:]:
        if (differing := np.flatnonzero(reader.indices(names, column, table.error)[0] != labels)).size:
            row = int(differing[0])
            raise table.error(row, f"its label columns disagree: {table.labels[0][row]!r} and {column[row]!r}")
    if len(set(names)) < len(names):
        first: dict[str, int] = {}
        for row, name in enumerate(names):
            if labels[first.setdefault(name, row)] != labels[row]:
                earlier = table.lines[first[name]]
                raise table.error(row, f"{name} has another label on line {earlier}: this is a multi-label list")
        notes.append(f"{len(names) - len(first):,} repeated rows were counted once")
        names, labels = list(first), labels[list(first.values())]
    found, how = locate(root, names, reader.video, apart)
    present = [row for row, name in enumerate(found) if name is not None]
    if not present:
        hint = "" if apart else "; if the media lie elsewhere, pass their folder as --data and the list as --labels"
        raise DataError(f"none of the {len(names):,} files in {path}, such as {names[0]}, is in {root}{hint}")
    files = [name or listed for name, listed in zip(found, names, strict=True)]
    if apart and 2 * len(present) < len(names) and all(map(public_id, names)):
        # A public data set's whole list beside some of its files: the folder says which are meant.
        how.append(f"the folder holds a subset of the list: {len(present):,} of its {len(names):,} files")
        files, labels = [files[row] for row in present], labels[present]
    return Dataset(root, files, labels, (*notes, *how))


def _tidy(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./").rstrip("/")


def _check_frame_counts(table: Table, reader: _Reader) -> None:
    """`path N label` rows give a frame count in PaddleVideo's lists, and two labels in multi-label ones."""
    counts = [int(count) if count.isdecimal() and len(count) < 10 else 0 for count in table.middle]
    if reader.video and min(counts) > 0:
        # Clips of one length are the rule, and extracted frames lie in folders, without a suffix.
        alike = Counter(counts).most_common(1)[0][1] >= max(2, len(counts) / 3) and statistics.median(counts) >= 25
        folders = all(stem(name) == name.rpartition("/")[2].lower() for name in table.files)
        if alike or folders or max(counts) >= len(reader.vocabulary.classes):
            return
    raise table.error(
        0,
        "two numbers follow the file, so this is a multi-label list; "
        "if the first is a frame count, add the header `file,frames,label` and separate with commas",
    )
