"""A labelled data set, from class folders, from a list or from shards."""

import hashlib
import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from checkpoints.card import Card, Split
from checkpoints.checkpoint import Array
from checkpoints.classes import Classes
from checkpoints.errors import some
from zoo.data.class_files import ClassFile
from zoo.data.labels import Vocabulary
from zoo.data.list_rows import without_names
from zoo.data.locate import stem
from zoo.data.media import Media
from zoo.data.options import DataOptions
from zoo.data.pack import Pack
from zoo.data.reading import Reading, ReadRow
from zoo.data.rows import Rows
from zoo.data.sources import read_rows
from zoo.data.splits import published_split
from zoo.data.tables import Table
from zoo.data.translation import key_to_numbers, translate

_ROWS_SHOWN = 5
_NO_LABEL = ("-1", "na", "n/a", "#n/a", "nan", "null", "?")


@dataclass(frozen=True)
class Dataset:
    root: Path
    files: list[str]
    """Each sample once, from `root`. A file that the list names and the disk lacks is here too."""
    labels: Array
    notes: tuple[str, ...] = ()
    split: Split | None = None
    reading: Reading | None = None
    """None for samples that are not the user's."""
    key_to_numbers: ClassFile | None = None
    """What this data says that each number means, if it does."""
    pack: Pack | None = None
    """The shards that hold the samples. None for loose files."""
    rows_in_pack: Array = field(default_factory=lambda: np.empty(0, int))
    """For each sample."""

    def __len__(self) -> int:
        return len(self.files)

    def path(self, index: int) -> Path:
        """Of a loose file. `media` serves every kind."""
        return self.root / self.files[index]

    @property
    def is_packed(self) -> bool:
        """Whether the samples lie inside tar archives or parquet files, and so have no paths of their own."""
        return self.pack is not None

    def media(self, indices: Iterable[int]) -> list[Media]:
        """The samples as a loader takes them. Nothing is read yet."""
        if self.pack:
            return [self.pack.sample(self.rows_in_pack[index]) for index in indices]
        return [self.path(index) for index in indices]

    def shard(self, rank: int, size: int) -> Array:
        """The samples that one of `size` processes scores, in rising order."""
        if self.pack:  # neighbours, so that each process reads its own part of the shards
            return np.arange(len(self) * rank // size, len(self) * (rank + 1) // size)
        return np.arange(rank, len(self), size)

    def order(self, seed: int, epoch: int) -> Array:
        """Every sample once, in the order in which an epoch trains on them."""
        random = np.random.default_rng((seed, epoch))
        return self.pack.shuffled(self.rows_in_pack, random) if self.pack else random.permutation(len(self))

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
        files = [self.files[index] for index in chosen]
        rows = self.rows_in_pack[chosen] if self.pack else self.rows_in_pack
        return replace(self, files=files, labels=self.labels[chosen], rows_in_pack=rows, notes=notes, split=None)


def read_data(options: DataOptions, card: Card, key: ClassFile | None = None) -> Dataset:
    """The samples, labelled with the card's classes. `key` stands in for a class file that the data lacks."""
    dataset = _read(options, card.class_table, card.recipe.is_video, key)
    return dataset.subset(options.limit or len(dataset))


def read_dataset(
    data: str | Path,
    classes: Classes,
    *,
    video: bool = False,
    labels: str | Path | None = None,
    class_file: str | Path | None = None,
    numbering: str = "auto",
) -> Dataset:
    """As `read_data`, for classes that have no card."""
    return _read(DataOptions(data, labels, class_file, numbering), classes, video)


def _read(options: DataOptions, classes: Classes, video: bool, key: ClassFile | None = None) -> Dataset:
    vocabulary = Vocabulary(classes)
    rows = read_rows(options, vocabulary, video)
    if key and not _has_a_class_file(rows, vocabulary, options.numbering):
        rows = _with_key(rows, key)
    if rows.table and not rows.table.files and not classes.devkit_ids:
        raise without_names(rows.table)
    if rows.table and rows.table.middle:
        _check_frame_counts(rows.table, video, len(classes))
    translation = translate(rows, vocabulary, options.numbering)
    notes = [*rows.notes, *translation.notes]

    kept = _first_rows(rows, translation.indices)
    if len(kept) < len(rows.files):
        notes.append(f"{len(rows.files) - len(kept):,} repeated rows were counted once")
    if rows.only_present:
        present = [row for row in kept if rows.files[row] not in rows.missing]
        notes.append(f"the folder holds a subset of the list: {len(present):,} of its {len(kept):,} files")
        kept = present
    files = [rows.files[row] for row in kept]
    labels = translation.indices[kept]

    if options.purpose == "training" and (marks := [name for name in classes.names if name.lower() in _NO_LABEL]):
        notes.append(f"{some(marks)} is learnt as a class: if it means that a file has no label, remove those rows")

    shown = zip(kept[:_ROWS_SHOWN], labels[:_ROWS_SHOWN].tolist(), strict=True)
    reading = Reading(
        source=rows.source,
        columns=rows.columns,
        encoding=rows.encoding,
        numbering=translation.numbering,
        class_file=Path(translation.class_file.path) if translation.class_file else None,
        samples=len(files),
        missing=0 if rows.only_present else len(rows.missing),
        classes=len(np.unique(labels)),
        first_rows=[ReadRow(rows.files[row], rows.labels[0][row], index, classes.label(index)) for row, index in shown],
        notes=notes,
    )
    return Dataset(
        root=rows.root.absolute(),
        files=files,
        labels=labels,
        notes=tuple(notes),
        split=published_split(files, labels.tolist()),
        reading=reading,
        key_to_numbers=key_to_numbers(rows, translation, vocabulary),
        pack=rows.pack,
        rows_in_pack=np.array(kept if rows.pack else [], int),
    )


def _with_key(rows: Rows, key: ClassFile) -> Rows:
    """A damaged one counts as if it lay beside this data."""
    if not key.fault:
        return replace(rows, class_file=key)
    return rows if key in rows.class_files_beside else replace(rows, class_files_beside=[*rows.class_files_beside, key])


def _has_a_class_file(rows: Rows, vocabulary: Vocabulary, numbering: str) -> bool:
    """Under --numbering, one that lies beside the data and names other classes is passed over.

    So is a damaged one beside labels that are the names of classes.
    """
    beside = rows.class_files_beside
    if numbering != "auto":
        beside = [each for each in beside if any(map(vocabulary.knows, each.names.values()))]
    elif all(map(vocabulary.exact, set(rows.labels[0]))):
        beside = [each for each in beside if not each.fault]
    return bool(rows.class_file or beside)


def _first_rows(rows: Rows, labels: Array) -> list[int]:
    """The row in which each file first stands. A later one must give it the same label."""
    if rows.table is None or len(set(rows.files)) == len(rows.files):
        return list(range(len(rows.files)))
    first_row: dict[str, int] = {}
    for row, file in enumerate(rows.files):
        first = first_row.setdefault(file, row)
        if labels[first] != labels[row]:
            earlier = f"{rows.table.unit} {rows.table.lines[first]}"
            raise rows.error_at(row, f"{file} has another label on {earlier}: this is a multi-label list")
    return list(first_row.values())


def _check_frame_counts(table: Table, video: bool, class_count: int) -> None:
    """`path N label` rows give a frame count in PaddleVideo's lists, and two labels in multi-label ones."""
    if not (video and _are_frame_counts(table, class_count)):
        raise table.error(
            0,
            "two numbers follow the file, so this is a multi-label list; "
            "if the first is a frame count, pass --columns 1,3",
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
