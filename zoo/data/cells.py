"""Cutting a list's lines into cells, and telling a cell's kind by its look."""

import csv
import re
from collections.abc import Iterator, Sequence

from zoo.data.media import MEDIA_SUFFIXES

SEPARATORS = ("\t", ";", ",", "|", " ")
_SUFFIXES = "|".join(suffix[1:] for suffix in MEDIA_SUFFIXES)
MEDIA_SUFFIX = re.compile(rf"\.(?:{_SUFFIXES})\b", re.IGNORECASE)
_FINAL_MEDIA_SUFFIX = re.compile(rf"\.(?:{_SUFFIXES})$", re.IGNORECASE)
_ANY_SUFFIX = re.compile(r"\S\.(?!(?:txt|csv|tsv|list|json|xlsx?|zip|py)$)[a-z][a-z0-9]{1,4}$", re.IGNORECASE)
_MEDIA_THEN_TEXT = re.compile(rf'"?(.*\.(?:{_SUFFIXES}))"?\s+(.+)', re.IGNORECASE)
_NUMBER_OR_SYNSET = re.compile(r"[-+]?\d+(?:[.,]0+)?|[nN]\d{8}")

Row = list[str]


def is_media(cell: str) -> bool:
    return _FINAL_MEDIA_SUFFIX.search(cell) is not None


def has_suffix(cell: str) -> bool:
    """Also that of a format which cannot be decoded, but not those of the documents that a title may name."""
    return _ANY_SUFFIX.search(cell) is not None


def is_class_id(cell: str) -> bool:
    return _NUMBER_OR_SYNSET.fullmatch(cell) is not None


def has_media(row: Row) -> bool:
    return any(map(is_media, row))


def ends_in_class_id(row: Row) -> bool:
    return bool(row) and is_class_id(row[-1])


def unquoted(cell: str) -> str:
    if len(cell) > 1 and cell[0] == cell[-1] == '"':
        return cell[1:-1].replace('""', '"').strip()
    return cell


def split(lines: Sequence[str], separator: str) -> Iterator[Row]:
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
        return [file, unquoted(rest)]
    if len(words) > 1 and is_media(line):
        label_first = is_class_id(words[0])
        return line.split(None, 1) if label_first else [line]
    if len(words) > 1 and has_suffix(words[0]) and not is_class_id(words[-1]):
        return line.split(None, 1)
    cut = len(words)
    while cut > 1 and is_class_id(words[cut - 1]):
        cut -= 1
    class_ids = words[cut:]
    file = line.rsplit(None, len(class_ids))[0]
    return [unquoted(file), *class_ids]


def likeliest_separator(samples: dict[str, list[Row]]) -> str:
    """`samples` holds the same lines, split at each separator."""

    def evidence(separator: str) -> tuple[int, bool, int, int]:
        """The strongest kind first."""
        split_rows = [row for row in samples[separator] if len(row) > 1]
        with_media = sum(map(has_media, split_rows))
        with_class_id = sum(map(ends_in_class_id, split_rows))
        is_deliberate = with_media > 0 and separator != " "  # a cut at spaces also finds files before a tab
        return with_media, is_deliberate, with_class_id, len(split_rows)

    return max(SEPARATORS, key=evidence)
