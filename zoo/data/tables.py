"""Lists of labelled files as tables: their title rows, their header and their rows."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from checkpoints.errors import some
from zoo.data.cells import (
    SEPARATORS,
    Row,
    ends_in_class_id,
    has_media,
    has_suffix,
    is_class_id,
    likeliest_separator,
    split,
)
from zoo.data.columns import (
    Columns,
    best_at_naming_files,
    chosen_columns,
    columns_under,
    has_headings,
    is_header,
    notes_on_columns,
    split_names,
)
from zoo.data.locate import MediaFolder
from zoo.data.media import DataError
from zoo.data.text import TextFile

MAX_TITLE_ROWS = 20
_SAMPLE_ROWS = 200
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=.?"?', re.IGNORECASE)
_SEPARATOR_NAMES = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars", " ": "spaces"}


@dataclass
class Table:
    """One entry per row in each list. A file of bare labels has no `files`, and one of bare files no `labels`."""

    path: Path
    lines: list[int] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    labels: list[list[str]] = field(default_factory=list)
    """The columns that hold labels: one, or several that must agree."""
    middle: list[str] = field(default_factory=list)
    """The N of `path N label` rows."""
    splits: list[str] = field(default_factory=list)
    """Such as "train" and "val", where a column says so."""
    columns: str = ""
    """Which were read, in words."""
    notes: list[str] = field(default_factory=list)
    unit: str = "line"
    """What `lines` counts."""

    def error(self, row: int, what: str) -> DataError:
        return DataError(f"{self.path}, {self.unit} {self.lines[row]}: {what}")

    def keep(self, rows: list[int]) -> None:
        """Drop all other rows."""
        self.lines = [self.lines[row] for row in rows]
        for column in filter(None, (self.files, self.middle, self.splits, *self.labels)):
            column[:] = [column[row] for row in rows]


def parse_table(file: TextFile, media: MediaFolder, columns: str | None = None) -> Table:
    """`columns` is the value of --columns."""
    try:
        return _Parser(file, media, columns).parse()
    except csv.Error as error:
        raise DataError(f"{file.path} is not valid CSV: {error}") from None


class _Parser:
    def __init__(self, file: TextFile, media: MediaFolder, wanted_columns: str | None) -> None:
        self._path = file.path
        self._media = media
        self._wanted_columns = wanted_columns
        self._numbers = file.lines.numbers
        self._lines = file.lines.contents
        if self._lines and _EXCEL_SEPARATOR_LINE.fullmatch(self._lines[0]):
            self._numbers = self._numbers[1:]
            self._lines = self._lines[1:]
        if not self._lines:
            raise DataError(f"{file.path} is empty")

    def parse(self) -> Table:
        """The first lines are split at each separator in turn. A header decides among them, or else the evidence."""
        samples = {separator: list(split(self._lines[:_SAMPLE_ROWS], separator)) for separator in SEPARATORS}
        for separator, sample in samples.items():
            place = self._header_row(sample) if separator != " " else None
            if place is not None:
                return self._with_header(separator, sample, place)
        separator = likeliest_separator(samples)
        return self._without_header(separator, samples[separator])

    def _header_row(self, sample: list[Row]) -> int | None:
        for place, row in enumerate(sample[:MAX_TITLE_ROWS]):
            if self._wanted_columns and has_headings(row, self._wanted_columns):
                return place
            if is_header(row) and not self._names_a_sample(row):
                return None if any(map(self._names_a_sample, sample[:place])) else place
        return None

    def _names_a_sample(self, row: Row) -> bool:
        """Then it is no title and no header, however it looks."""
        if len(row) < 2:
            return False
        if has_suffix(row[0]) or (is_class_id(row[0]) and has_suffix(row[-1])):
            return True
        is_a_file = "." not in row[0] and self._media.count_as_written(row[:1]) > 0
        return is_a_file or self._media.has_stem(row[0])

    def _start(self, titles: int, first: int) -> Table:
        """The table of the rows from `first` on, below so many titles."""
        table = Table(self._path, self._numbers[first:])
        if titles:
            quoted = [f"{line:.60}" for line in self._lines[:titles]]
            table.notes.append(f"passed over as titles: {some(list(map(repr, quoted)), 3)}")
        return table

    def _with_header(self, separator: str, sample: list[Row], place: int) -> Table:
        header = sample[place]
        first = place + 1
        if first == len(self._lines):
            raise DataError(f"{self._path} has a header and no rows")
        if self._wanted_columns:
            columns = chosen_columns(self._path, header, self._wanted_columns, sample[first:])
        else:
            columns = columns_under(self._path, header, sample[first:], self._media)
        table = self._start(place, first)
        if not self._wanted_columns:
            table.notes += notes_on_columns(header, columns)
        for row, line in enumerate(self._lines[first:]):
            if line.count('"') % 2 and f'{separator}"' in line:
                raise table.error(row, "a quote is left open, and no cell may span lines")
        fill_under_header(table, header, columns, split(self._lines[first:], separator))
        table.columns = _describe(columns, [repr(heading) for heading in header], separator)
        return table

    def _without_header(self, separator: str, sample: list[Row]) -> Table:
        first = _rows_of_another_kind(sample)
        first = next((place for place in range(first) if self._names_a_sample(sample[place])), first)
        sample = sample[first:]
        table = self._start(first, first)
        rows = split(self._lines[first:], separator)
        margin = min(map(_empty_cells_at_start, sample))
        width = _commonest(len(row) - margin for row in sample)
        if self._wanted_columns:
            columns = chosen_columns(self._path, None, self._wanted_columns, sample)
            _fill(table, columns, max(map(len, sample)), rows)
        elif width <= 1:
            return _one_column(table, [" ".join(row).strip() for row in rows])
        else:
            file, *_ = best_at_naming_files([margin, margin + 1] if width == 2 else [margin], sample, self._media)
            columns = Columns(file=file, labels=[margin + width - 1 if file == margin else margin])
            _fill_strictly(table, columns, margin, width, rows)
        table.columns = _describe(columns, [], separator)
        return table


def _commonest(widths: Iterable[int]) -> int:
    [(width, _)] = Counter(widths).most_common(1)
    return width


def _rows_of_another_kind(sample: list[Row]) -> int:
    """How many rows at the top are not of the kind that most rows are."""
    width = _commonest(len(row) for row in sample)

    def is_labelled(row: Row) -> bool:
        # A bare label among bare labels, or a row of several cells among such.
        return ends_in_class_id(row) and min(len(row), 2) == min(width, 2)

    def has_usual_width(row: Row) -> bool:
        return len(row) == width

    kinds: tuple[Callable[[Row], bool], ...] = (has_media, is_labelled, has_usual_width)
    for is_of_kind in kinds:
        marks = [is_of_kind(row) for row in sample]
        if any(marks[: MAX_TITLE_ROWS + 1]):
            first = marks.index(True)
            if 2 * sum(marks) >= len(marks) - first:
                return first
    return 0


def _describe(columns: Columns, headings: list[str], separator: str) -> str:
    def name(column: int) -> str:
        return headings[column] if column < len(headings) else f"column {column + 1}"

    files = " and ".join(map(name, [columns.file, *columns.times]))
    labels = f"labels in {' and '.join(map(name, columns.labels))}" if columns.labels else "no labels"
    return f"files in {files}, {labels}, separated by {_SEPARATOR_NAMES[separator]}"


def fill_under_header(table: Table, header: Row, columns: Columns, rows: Iterator[Row]) -> None:
    _fill(table, columns, len(header), rows)
    if columns.split is not None:
        table.splits = split_names(header[columns.split], table.splits)


def _fill(table: Table, columns: Columns, width: int, rows: Iterator[Row]) -> None:
    """From rows whose columns are known, by their headings or from the user."""
    if (last := max([columns.file, *columns.labels])) >= width:
        raise DataError(f"{table.path} has {width} columns, and so no column {last + 1}")
    table.labels = [[] for _ in columns.labels]
    for place, row in enumerate(rows):
        if len(row) > width:
            raise table.error(place, f"{len(row)} cells under {width} headings: a multi-label list, or a missing quote")
        row += [""] * (width - len(row))
        if not row[columns.file]:
            raise table.error(place, "no file is named")
        times = [_six_digits(row[column]) for column in columns.times]
        table.files.append("_".join([row[columns.file], *times]))
        for labels, column in zip(table.labels, columns.labels, strict=True):
            labels.append(row[column])
        if columns.split is not None:
            table.splits.append(row[columns.split])


def _six_digits(seconds: str) -> str:
    return re.sub(r"[.,]0+$", "", seconds).zfill(6)


def _one_column(table: Table, cells: list[str]) -> Table:
    if is_class_id(cells[0]):
        table.labels = [cells]
        table.columns = "labels alone, in the order of the files"
    else:
        table.files = cells
        table.columns = "files alone"
    return table


def _fill_strictly(table: Table, columns: Columns, margin: int, width: int, rows: Iterator[Row]) -> None:
    """From rows of `file label`, `label file` or `file N label`, after `margin` empty columns."""
    labels: list[str] = []
    table.labels = [labels]
    for place, row in enumerate(rows):
        if fault := _fault_of(row[margin:], width):
            raise table.error(place, fault)
        table.files.append(row[columns.file])
        labels.append(row[columns.labels[0]])
        if width == 3:
            table.middle.append(row[margin + 1])


def _empty_cells_at_start(row: Row) -> int:
    return next((column for column, cell in enumerate(row) if cell), 0)


def _fault_of(row: Row, width: int) -> str | None:
    """Why a row of a list without a header cannot be read, given the `width` that most rows have."""
    if len(row) < 2:
        return f"{' '.join(row)!r} has no label"
    if len(row) == width == 2:
        return None
    all_class_ids = all(map(is_class_id, row[1:]))
    if len(row) == width == 3 and all_class_ids:
        return None
    if len(row) == 2 or (all_class_ids and len(set(row[1:])) > 1):
        return "this is a multi-label list, and top-1 accuracy needs one label per file; or else pass --columns"
    return f"{len(row)} columns and no header: add one that names `file` and `label`, or pass --columns"
