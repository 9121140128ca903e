"""Lists of labelled files: finding their separator, their header and their columns."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zoo.data.media import MEDIA_SUFFIXES, DataError
from zoo.data.text import content_lines, simplify

MAX_TITLE_ROWS = 20
_SAMPLE_ROWS = 200
_SEPARATORS = ("\t", ";", ",", "|", " ")
_FILE_HEADERS = (
    *("youtubeid", "filepath", "path", "imagepath", "videopath", "file", "filename", "fname", "image", "img"),
    *("imagename", "imagefile", "video", "videoname", "clip", "imageid", "videoid", "id", "name"),
)
_LABEL_HEADERS = (
    *("label", "labels", "class", "classid", "classindex", "classidx", "labelid", "labelindex", "classname"),
    *("labelname", "target", "category", "synset", "wnid", "predictionstring", "groundtruth", "truelabel"),
)
_SUFFIXES = "|".join(suffix[1:] for suffix in MEDIA_SUFFIXES)
NAMES_MEDIA = re.compile(rf"\.(?:{_SUFFIXES})\b", re.IGNORECASE).search
_IS_MEDIA = re.compile(rf"\.(?:{_SUFFIXES})$", re.IGNORECASE).search
_MEDIA_THEN_TEXT = re.compile(rf'"?(.*\.(?:{_SUFFIXES}))"?\s+(.+)', re.IGNORECASE).fullmatch
_IS_CODE = re.compile(r"[-+]?\d+(?:[.,]0+)?|[nN]\d{8}").fullmatch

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
    if lines and re.fullmatch(r'"?sep=.?"?', lines[0], re.IGNORECASE):
        del numbers[0], lines[0]
    if not lines:
        raise DataError(f"{path} is empty")
    try:
        samples = {separator: list(_split(lines[:_SAMPLE_ROWS], separator)) for separator in _SEPARATORS}
        for separator, sample in samples.items():
            for place, row in enumerate(sample[:MAX_TITLE_ROWS]):
                if _is_header(row, separator):
                    rows = _split(lines[place + 1 :], separator)
                    return _with_header(Table(path, numbers[place + 1 :]), row, rows)
        separator = max(_SEPARATORS, key=lambda separator: _evidence(samples[separator]))
        titles = _title_rows(samples[separator])
        table = Table(path, numbers[titles:])
        return _without_header(table, samples[separator][titles:], _split(lines[titles:], separator))
    except csv.Error as error:
        raise DataError(f"{path} is not valid CSV: {error}") from None


def _split(lines: Sequence[str], separator: str) -> Iterator[Row]:
    """One row for each line, without empty cells at its end. No file name or label spans two lines."""
    for line in lines:
        if separator == " ":
            row = _split_on_spaces(line)
        elif '"' in line:
            row = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
        else:
            row = [cell.strip() for cell in line.split(separator)]
        while row and not row[-1]:
            row.pop()
        yield row


def _split_on_spaces(line: str) -> Row:
    """Paths and class names may both hold spaces, so the cut is after a media suffix or before the numbers."""
    row = line.split()
    if len(row) == 2 and row[1].isdecimal() and '"' not in line:
        return row
    line = line.strip()
    if found := _MEDIA_THEN_TEXT(line):
        rest = found[2].split()
        return [found[1], *(rest if all(map(str.isdecimal, rest)) else [found[2].strip('"')])]
    if len(row) > 1 and _IS_MEDIA(line):
        return line.split(None, 1) if _IS_CODE(row[0]) else [line]
    cut = len(row)
    while cut > 1 and _IS_CODE(row[cut - 1]):
        cut -= 1
    return [line.rsplit(None, len(row) - cut)[0].strip('"'), *row[cut:]]


def _evidence(sample: list[Row]) -> tuple[int, int, int]:
    rows = [row for row in sample if len(row) > 1]
    return (
        sum(any(map(_IS_MEDIA, row)) for row in rows),
        sum(bool(_IS_CODE(row[-1])) for row in rows),
        len(rows),
    )


def _is_header(row: Row, separator: str) -> bool:
    names = [simplify(cell) for cell in row]
    plain = len(row) > 1 and not any(_IS_MEDIA(cell) or _IS_CODE(cell) for cell in row)
    return plain and separator != " " and any(name in _FILE_HEADERS for name in names)


def _title_rows(sample: list[Row]) -> int:
    """How many rows at the top are not of the kind that most rows are."""
    width = Counter(map(len, sample)).most_common(1)[0][0]
    kinds: tuple[Callable[[Row], bool], ...] = (
        lambda row: any(map(_IS_MEDIA, row)),
        lambda row: bool(row and _IS_CODE(row[-1])) and min(len(row), 2) == min(width, 2),
        lambda row: len(row) == width,
    )
    for is_data in kinds:
        marks = [is_data(row) for row in sample]
        if any(marks[: MAX_TITLE_ROWS + 1]) and 2 * sum(marks) >= len(marks) - marks.index(True):
            return marks.index(True)
    return 0


def _with_header(table: Table, header: Row, rows: Iterator[Row]) -> Table:
    names = [simplify(cell) for cell in header]
    file_column = next(names.index(name) for name in _FILE_HEADERS if name in names)
    label_columns = [column for column, name in enumerate(names) if name in _LABEL_HEADERS]
    others = [column for column, name in enumerate(names) if name and column != file_column]
    if not label_columns and len(others) == 1:
        label_columns = others
    if not label_columns:
        raise DataError(
            f"{table.path} is an unlabelled list: none of its columns ({', '.join(header)}) is called label or class"
        )
    timed = names[file_column] == "youtubeid" and {"timestart", "timeend"} <= set(names)
    times = [names.index("timestart"), names.index("timeend")] if timed else []
    table.labels = [[] for _ in label_columns]
    for place, row in enumerate(rows):
        if len(row) > len(header):
            raise table.error(
                place,
                f"{len(row)} cells under {len(header)} headings: a multi-label list, or a missing quote",
            )
        row += [""] * (len(header) - len(row))
        if not row[file_column]:
            raise table.error(place, "no file is named")
        seconds = [re.sub(r"[.,]0+$", "", row[column]) for column in times]
        table.files.append("_".join([row[file_column], *(second.zfill(6) for second in seconds)]))
        for labels, column in zip(table.labels, label_columns, strict=True):
            labels.append(row[column])
    if not table.files:
        raise DataError(f"{table.path} has a header and no rows")
    return table


def _without_header(table: Table, sample: list[Row], rows: Iterator[Row]) -> Table:
    labels: list[str] = []
    table.labels = [labels]
    margin = min(next((column for column, cell in enumerate(row) if cell), 0) for row in sample)
    width = Counter(len(row) - margin for row in sample).most_common(1)[0][0]
    if width <= 1:
        if not (sample[0] and _IS_CODE(sample[0][-1])):
            raise DataError(f"{table.path} is an unlabelled list: each row needs a file and its label")
        labels.extend(" ".join(row).strip() for row in rows)
        return table
    label_first = len(sample[0]) == margin + 2 and _IS_MEDIA(sample[0][-1]) and not _IS_MEDIA(sample[0][-2])
    for place, row in enumerate(rows):
        row = row[margin:]
        if len(row) < 2:
            raise table.error(place, f"{' '.join(row)!r} has no label")
        if len(row) != width or width > 3 or (width == 3 and not (_IS_CODE(row[1]) and _IS_CODE(row[2]))):
            if (all(map(_IS_CODE, row[1:])) and len(set(row[1:])) > 1) or len(row) == 2:
                raise table.error(place, "this is a multi-label list, and top-1 accuracy needs one label per file")
            raise table.error(place, f"{len(row)} columns and no header: add one that names `file` and `label`")
        table.files.append(row[1] if label_first else row[0])
        labels.append(row[0] if label_first else row[-1])
        if width == 3:
            table.middle.append(row[1])
    return table
