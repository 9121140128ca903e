"""Lists that are JSON: an array with an object for each sample, as Something-Something has."""

import json
import re
from collections import Counter
from pathlib import Path

from zoo.data.cells import Row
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
_CELL = (str, int, float)


def is_json_list(file: TextFile) -> bool:
    return re.match(r"\s*\[\s*\{", file.text) is not None


def parse_json_list(file: TextFile, media: MediaFolder, wanted_columns: str | None = None) -> Table:
    """The keys that most objects have are the headings."""
    try:
        entries = json.loads(file.text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file.path} is not valid JSON: {error}") from None
    table = Table(file.path, lines=list(range(1, len(entries) + 1)), unit="entry")
    header = _usual_keys([entry for entry in entries if isinstance(entry, dict)])
    columns = _columns(file.path, header, entries, media, wanted_columns)
    needed = [header[column] for column in (columns.file, *columns.labels, *columns.times)]
    for place, entry in enumerate(entries):
        for key in needed:
            if not (isinstance(entry, dict) and isinstance(entry.get(key), _CELL)):
                raise table.error(place, _fault_of(entry, key))
    fill_under_header(table, header, columns, (_cells(entry, header) for entry in entries))

    label_keys = [header[column] for column in columns.labels]
    if label_keys == ["template"]:
        table.labels = [[label.replace("[", "").replace("]", "") for label in table.labels[0]]]
    elif not wanted_columns:
        table.notes += notes_on_columns(header, columns)
    table.columns = f"files in {header[columns.file]!r}, labels in {' and '.join(map(repr, label_keys)) or 'none'}"
    return table


def _columns(path: Path, header: Row, entries: list[object], media: MediaFolder, wanted: str | None) -> Columns:
    if wanted:
        columns = chosen_columns(path, header, wanted)
        if max(columns.file, *columns.labels) >= len(header):
            raise DataError(f"{path} has only the keys {', '.join(header)}")
        return columns
    if {"id", "template"} <= set(header):
        return chosen_columns(path, header, "id,template")  # Something-Something's "label" is a caption
    if not is_header(header):
        raise DataError(f"{path} is an unlabelled list, or its keys are unknown: name two with --columns")
    sample = [_cells(entry, header) for entry in entries[:_SAMPLE_ROWS] if isinstance(entry, dict)]
    return columns_under(path, header, sample, media)


def _fault_of(entry: object, key: str) -> str:
    if isinstance(entry, dict) and isinstance(entry.get(key), list):
        return f"it has a list under {key!r}: a multi-label list has no top-1 accuracy"
    return f"it has no text or number under {key!r}"


def _cells(entry: dict[str, object], header: Row) -> Row:
    return [str(entry[key]) if isinstance(entry.get(key), _CELL) else "" for key in header]


def _usual_keys(entries: list[dict[str, object]]) -> list[str]:
    """Those under which at least half of the entries have text or a number, and any that names labels or splits."""
    counts = Counter(key for entry in entries for key, value in entry.items() if isinstance(value, _CELL))
    every_key = dict.fromkeys(key for entry in entries for key in entry)
    return [
        key for key in every_key if 2 * counts[key] >= len(entries) or is_label_heading(key) or is_split_heading(key)
    ]
