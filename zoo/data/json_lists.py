"""Lists that are JSON: an object for each sample, in an array as Something-Something has them, or one on each line."""

import json
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

from zoo.data.cells import Row, is_media
from zoo.data.columns import (
    Columns,
    chosen_columns,
    columns_under,
    is_header,
    is_label_heading,
    is_split_heading,
    notes_on_columns,
)
from zoo.data.locate import MediaFolder
from zoo.data.media import DataError
from zoo.data.tables import Table, fill_under_header
from zoo.data.text import TextFile

_SAMPLE_ROWS = 200
_ARRAY = re.compile(r"\s*\[\s*\{")
_OBJECT = re.compile(r'\s*\{\s*"')


def is_json_list(file: TextFile) -> bool:
    if _ARRAY.match(file.text):
        return True
    return any(map(_OBJECT.match, file.lines.contents[:2]))  # under a title too, which is then refused by its line


def refuse_json_map(file: TextFile) -> None:
    """One object for all samples, by file or by class, has no two keys that --columns could name."""
    if not _OBJECT.match(file.text):
        return
    try:
        content = json.loads(file.text)
    except (ValueError, RecursionError):
        return
    is_by_file = 2 * sum(map(is_media, content)) > len(content)
    if is_by_file or all(isinstance(each, list | dict) for each in content.values()):
        raise DataError(
            f"{file.path} is one JSON map, which is not read as a list: "
            'write an object for each sample, as in [{"file": "a.jpg", "label": "cat"}]'
        )


def parse_json_list(file: TextFile, media: MediaFolder, wanted_columns: str | None = None) -> Table:
    """The keys that most objects have are the headings."""
    if _ARRAY.match(file.text):
        entries = _loaded(file.text, str(file.path))
        table = Table(file.path, lines=list(range(1, len(entries) + 1)), unit="entry")
    else:
        lines = zip(file.lines.numbers, file.lines.contents, strict=True)
        entries = [_loaded(line, f"{file.path}, line {number},") for number, line in lines]
        table = Table(file.path, lines=list(file.lines.numbers))
    header = _usual_keys([entry for entry in entries if isinstance(entry, dict)])
    columns = _columns(file.path, header, entries, media, wanted_columns)
    label_keys = [header[column] for column in columns.labels]
    file_keys = [header[column] for column in (columns.file, *columns.times)]
    for place, entry in enumerate(entries):
        if fault := _fault_of(entry, file_keys, label_keys):
            raise table.error(place, fault)
    fill_under_header(table, header, columns, (_cells(entry, header) for entry in entries))

    if label_keys == ["template"]:
        table.labels = [[label.replace("[", "").replace("]", "") for label in table.labels[0]]]
    elif not wanted_columns:
        table.notes += notes_on_columns(header, columns)
    table.columns = f"files in {header[columns.file]!r}, labels in {' and '.join(map(repr, label_keys)) or 'none'}"
    return table


def _loaded(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{where} is not valid JSON: {error}") from None


def _columns(path: Path, header: Row, entries: list[object], media: MediaFolder, wanted: str | None) -> Columns:
    sample = [_cells(entry, header) for entry in entries[:_SAMPLE_ROWS] if isinstance(entry, dict)]
    if wanted:
        columns = chosen_columns(path, header, wanted, sample)
        if max(columns.file, *columns.labels) >= len(header):
            raise DataError(f"{path} has only the keys {', '.join(header)}")
        return columns
    if {"id", "template"} <= set(header):
        return chosen_columns(path, header, "id,template", sample)  # Something-Something's "label" is a caption
    if not is_header(header):
        raise DataError(f"{path} is an unlabelled list, or its keys are unknown: name two with --columns")
    return columns_under(path, header, sample, media)


def _fault_of(entry: object, file_keys: list[str], label_keys: list[str]) -> str | None:
    """A label may be blank, as in a CSV file: its row may be of a split that is not read."""
    if not isinstance(entry, dict):
        return "it is no object"
    for key in (*file_keys, *label_keys):
        value = entry.get(key)
        if isinstance(value, list):
            return f"it has a list under {key!r}: a multi-label list has no top-1 accuracy"
        if not _is_cell(value) and not (key in label_keys and _is_blank(value)):
            return f"it has no text or number under {key!r}"
    return None


def _is_blank(value: object) -> bool:
    """Pandas writes NaN where a value is missing."""
    return value is None or (isinstance(value, float) and math.isnan(value))


def _is_cell(value: object) -> bool:
    return isinstance(value, str | int | float) and not _is_blank(value)


def _cells(entry: dict[str, object], header: Row) -> Row:
    return [str(entry[key]) if _is_cell(entry.get(key)) else "" for key in header]


def _usual_keys(entries: list[dict[str, object]]) -> list[str]:
    """Those under which at least half of the entries have text or a number, and any that names splits.

    Where none of them names labels, a rarer key that does is added, so that no other is taken in its place.
    """
    counts = Counter(key for entry in entries for key, value in entry.items() if _is_cell(value))
    every_key = dict.fromkeys(key for entry in entries for key in entry)
    usual = {key for key in every_key if 2 * counts[key] >= len(entries) or is_split_heading(key)}
    if not any(map(is_label_heading, usual)):
        usual.update(filter(is_label_heading, every_key))
    return [key for key in every_key if key in usual]
