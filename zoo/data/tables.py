"""Lists of labelled files: finding their separator, their header and their columns."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zoo.data.media import MEDIA_SUFFIXES, DataError
from zoo.data.text import content_lines, simplify

MAX_TITLE_ROWS = 20
_SAMPLE_ROWS = 200
_SEPARATORS = ("\t", ";", ",", "|", " ")
# Where a header has several of these, the earliest here names the column of files.
_FILE_HEADERS = (
    *("youtubeid", "filepath", "path", "imagepath", "videopath", "file", "filename", "fname", "image", "img"),
    *("imagename", "imagefile", "video", "videoname", "clip", "imageid", "videoid", "id", "name"),
)
_LABEL_HEADERS = (
    *("label", "labels", "class", "classid", "classindex", "classidx", "labelid", "labelindex", "classname"),
    *("labelname", "target", "category", "synset", "wnid", "predictionstring", "groundtruth", "truelabel"),
)
_SUFFIXES = "|".join(suffix[1:] for suffix in MEDIA_SUFFIXES)
MEDIA_SUFFIX = re.compile(rf"\.(?:{_SUFFIXES})\b", re.IGNORECASE)
_FINAL_MEDIA_SUFFIX = re.compile(rf"\.(?:{_SUFFIXES})$", re.IGNORECASE)
_MEDIA_THEN_TEXT = re.compile(rf'"?(.*\.(?:{_SUFFIXES}))"?\s+(.+)', re.IGNORECASE)
_NUMBER_OR_SYNSET = re.compile(r"[-+]?\d+(?:[.,]0+)?|[nN]\d{8}")
_EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=.?"?', re.IGNORECASE)

Row = list[str]


@dataclass
class Table:
    """One entry per row in each list. A file of bare labels has no `files`."""

    path: Path
    lines: list[int] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    labels: list[list[str]] = field(default_factory=list)
    """The columns that hold labels: one, or several that must agree."""
    middle: list[str] = field(default_factory=list)
    """The N of `path N label` rows."""

    def error(self, row: int, what: str) -> DataError:
        return DataError(f"{self.path}, line {self.lines[row]}: {what}")


def parse_table(path: Path, text: str) -> Table:
    numbers, lines = content_lines(path, text)
    if lines and _EXCEL_SEPARATOR_LINE.fullmatch(lines[0]):
        del numbers[0], lines[0]
    if not lines:
        raise DataError(f"{path} is empty")
    try:
        return _parse_lines(path, numbers, lines)
    except csv.Error as error:
        raise DataError(f"{path} is not valid CSV: {error}") from None


def _parse_lines(path: Path, numbers: list[int], lines: list[str]) -> Table:
    """The first lines are split at each separator in turn. A header decides among them, or else the evidence."""
    samples = {separator: list(_split(lines[:_SAMPLE_ROWS], separator)) for separator in _SEPARATORS}
    for separator, sample in samples.items():
        for place, row in enumerate(sample[:MAX_TITLE_ROWS]):
            if separator != " " and _is_header(row):
                first = place + 1
                return _with_header(Table(path, numbers[first:]), row, _split(lines[first:], separator))
    separator = max(_SEPARATORS, key=lambda candidate: _evidence(samples[candidate]))
    first = _title_rows(samples[separator])
    return _without_header(Table(path, numbers[first:]), samples[separator][first:], _split(lines[first:], separator))


def _is_media(cell: str) -> bool:
    return _FINAL_MEDIA_SUFFIX.search(cell) is not None


def _is_class_id(cell: str) -> bool:
    return _NUMBER_OR_SYNSET.fullmatch(cell) is not None


def _has_media(row: Row) -> bool:
    return any(map(_is_media, row))


def _ends_in_class_id(row: Row) -> bool:
    return bool(row) and _is_class_id(row[-1])


def _commonest(widths: Iterable[int]) -> int:
    [(width, _)] = Counter(widths).most_common(1)
    return width


def _split(lines: Sequence[str], separator: str) -> Iterator[Row]:
    """One row for each line, without empty cells at its end. No file name or label spans two lines."""
    for line in lines:
        if separator == " ":
            row = _split_on_spaces(line)
        elif '"' in line:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            row = [cell.strip() for cell in cells]
        else:
            row = [cell.strip() for cell in line.split(separator)]
        while row and not row[-1]:
            row.pop()
        yield row


def _split_on_spaces(line: str) -> Row:
    """Paths and class names may both hold spaces, so the cut is after a media suffix or before the numbers."""
    words = line.split()
    if len(words) == 2 and words[1].isdecimal() and '"' not in line:
        return words
    line = line.strip()
    if match := _MEDIA_THEN_TEXT.fullmatch(line):
        file, rest = match.groups()
        numbers = rest.split()
        if all(number.isdecimal() for number in numbers):
            return [file, *numbers]
        return [file, rest.strip('"')]
    if len(words) > 1 and _is_media(line):
        label_first = _is_class_id(words[0])
        return line.split(None, 1) if label_first else [line]
    cut = len(words)
    while cut > 1 and _is_class_id(words[cut - 1]):
        cut -= 1
    class_ids = words[cut:]
    file = line.rsplit(None, len(class_ids))[0]
    return [file.strip('"'), *class_ids]


def _evidence(sample: list[Row]) -> tuple[int, int, int]:
    """That the sample was split at the right separator, the strongest kind first."""
    split_rows = [row for row in sample if len(row) > 1]
    with_media = sum(map(_has_media, split_rows))
    with_class_id = sum(map(_ends_in_class_id, split_rows))
    return with_media, with_class_id, len(split_rows)


def _is_header(row: Row) -> bool:
    if len(row) < 2 or any(_is_media(cell) or _is_class_id(cell) for cell in row):
        return False
    return any(simplify(cell) in _FILE_HEADERS for cell in row)


def _title_rows(sample: list[Row]) -> int:
    """How many rows at the top are not of the kind that most rows are."""
    width = _commonest(len(row) for row in sample)

    def is_labelled(row: Row) -> bool:
        # A bare label among bare labels, or a row of several cells among such.
        return _ends_in_class_id(row) and min(len(row), 2) == min(width, 2)

    def has_usual_width(row: Row) -> bool:
        return len(row) == width

    kinds: tuple[Callable[[Row], bool], ...] = (_has_media, is_labelled, has_usual_width)
    for is_of_kind in kinds:
        marks = [is_of_kind(row) for row in sample]
        if any(marks[: MAX_TITLE_ROWS + 1]):
            first = marks.index(True)
            if 2 * sum(marks) >= len(marks) - first:
                return first
    return 0


def _with_header(table: Table, header: Row, rows: Iterator[Row]) -> Table:
    names = [simplify(cell) for cell in header]
    file_column = next(names.index(name) for name in _FILE_HEADERS if name in names)
    label_columns = _label_columns(names, file_column)
    if not label_columns:
        raise DataError(
            f"{table.path} is an unlabelled list: none of its columns ({', '.join(header)}) is called label or class"
        )
    time_columns = _time_columns(names, file_column)
    table.labels = [[] for _ in label_columns]
    for place, row in enumerate(rows):
        if len(row) > len(header):
            raise table.error(
                place, f"{len(row)} cells under {len(header)} headings: a multi-label list, or a missing quote"
            )
        row += [""] * (len(header) - len(row))
        if not row[file_column]:
            raise table.error(place, "no file is named")
        times = [_six_digits(row[column]) for column in time_columns]
        table.files.append("_".join([row[file_column], *times]))
        for labels, column in zip(table.labels, label_columns, strict=True):
            labels.append(row[column])
    if not table.files:
        raise DataError(f"{table.path} has a header and no rows")
    return table


def _label_columns(names: list[str], file_column: int) -> list[int]:
    """Those with a label's heading, or else the only other one."""
    labelled = [column for column, name in enumerate(names) if name in _LABEL_HEADERS]
    if labelled:
        return labelled
    others = [column for column, name in enumerate(names) if name and column != file_column]
    return others if len(others) == 1 else []


def _time_columns(names: list[str], file_column: int) -> list[int]:
    """Kinetics names a clip by its YouTube id, its start and its end."""
    if names[file_column] == "youtubeid" and "timestart" in names and "timeend" in names:
        return [names.index("timestart"), names.index("timeend")]
    return []


def _six_digits(seconds: str) -> str:
    return re.sub(r"[.,]0+$", "", seconds).zfill(6)


def _without_header(table: Table, sample: list[Row], rows: Iterator[Row]) -> Table:
    labels: list[str] = []
    table.labels = [labels]
    margin = min(_empty_cells_at_start(row) for row in sample)
    width = _commonest(len(row) - margin for row in sample)
    first = sample[0]
    if width <= 1:
        if not _ends_in_class_id(first):
            raise DataError(f"{table.path} is an unlabelled list: each row needs a file and its label")
        labels.extend(" ".join(row).strip() for row in rows)
        return table
    label_first = len(first) == margin + 2 and _is_media(first[-1]) and not _is_media(first[-2])
    for place, whole_row in enumerate(rows):
        row = whole_row[margin:]
        if fault := _fault_of(row, width):
            raise table.error(place, fault)
        if label_first:
            table.files.append(row[1])
            labels.append(row[0])
        else:
            table.files.append(row[0])
            labels.append(row[-1])
        if width == 3:
            table.middle.append(row[1])
    return table


def _empty_cells_at_start(row: Row) -> int:
    return next((column for column, cell in enumerate(row) if cell), 0)


def _fault_of(row: Row, width: int) -> str | None:
    """Why a row of a list without a header cannot be read, given the `width` that most rows have."""
    if len(row) < 2:
        return f"{' '.join(row)!r} has no label"
    if len(row) == width == 2:
        return None
    all_class_ids = all(map(_is_class_id, row[1:]))
    if len(row) == width == 3 and all_class_ids:
        return None
    if len(row) == 2 or (all_class_ids and len(set(row[1:])) > 1):
        return "this is a multi-label list, and top-1 accuracy needs one label per file"
    return f"{len(row)} columns and no header: add one that names `file` and `label`"
