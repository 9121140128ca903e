"""Lists that are JSON: an array with an object for each sample, as Something-Something has."""

import json
import re
from collections import Counter
from collections.abc import Iterable

from zoo.data.columns import chosen_columns, columns_under, is_header
from zoo.data.locate import MediaFolder
from zoo.data.media import DataError
from zoo.data.tables import Table
from zoo.data.text import TextFile

_SAMPLE_ROWS = 200


def is_json_list(file: TextFile) -> bool:
    return re.match(r"\s*\[\s*\{", file.text) is not None


def parse_json_list(file: TextFile, media: MediaFolder, wanted_columns: str | None = None) -> Table:
    """The keys that most objects have are the headings."""
    try:
        entries = json.loads(file.text)
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file.path} is not valid JSON: {error}") from None
    table = Table(file.path, lines=list(range(1, len(entries) + 1)), unit="entry")
    header = _usual_keys([entry for entry in entries[:_SAMPLE_ROWS] if isinstance(entry, dict)])

    def cells(keys: Iterable[str], place: int) -> list[str]:
        entry = entries[place] if isinstance(entries[place], dict) else {}
        for key in keys:
            if not isinstance(entry.get(key), str | int):
                raise table.error(place, f"it has no text or number under {key!r}")
        return [str(entry[key]) for key in keys]

    if wanted_columns:
        columns = chosen_columns(file.path, header, wanted_columns)
        if max(columns.file, *columns.labels) >= len(header):
            raise DataError(f"{file.path} has only the keys {', '.join(header)}")
        keys = [header[column] for column in (columns.file, *columns.labels)]
    elif {"id", "template"} <= set(header):
        keys = ["id", "template"]  # Something-Something's "label" is a caption
    elif is_header(header):
        sample = [
            [str(entry.get(key, "")) for key in header] for entry in entries[:_SAMPLE_ROWS] if isinstance(entry, dict)
        ]
        columns = columns_under(file.path, header, sample, media)
        keys = [header[column] for column in (columns.file, *columns.labels)]
        if columns.split is not None:
            table.splits = [cells([header[columns.split]], place)[0] for place in range(len(entries))]
    else:
        raise DataError(f"{file.path} is an unlabelled list, or its keys are unknown: name two with --columns")

    rows = [cells(keys, place) for place in range(len(entries))]
    table.files, *table.labels = map(list, zip(*rows, strict=True))
    if keys[1:] == ["template"]:
        table.labels = [[label.replace("[", "").replace("]", "") for label in table.labels[0]]]
    table.columns = f"files in {keys[0]!r}, labels in {' and '.join(map(repr, keys[1:])) or 'none'}"
    return table


def _usual_keys(entries: list[dict[str, object]]) -> list[str]:
    """Those under which at least half of the entries have text or a number."""
    counts = Counter(key for entry in entries for key, value in entry.items() if isinstance(value, str | int))
    return [key for key, count in counts.items() if 2 * count >= len(entries)]
