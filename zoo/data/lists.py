"""A list of labelled files, in whichever of the two syntaxes it is."""

from zoo.data.json_lists import is_json_list, parse_json_list, refuse_json_map
from zoo.data.locate import MediaFolder
from zoo.data.tables import Table, parse_table
from zoo.data.text import TextFile


def parse_list(file: TextFile, media: MediaFolder, columns: str | None = None) -> Table:
    """`columns` is the value of --columns."""
    refuse_json_map(file)
    parse = parse_json_list if is_json_list(file) else parse_table
    table = parse(file, media, columns)
    if table.unit == "line" and file.lines.comments:
        table.notes.append(f"{file.lines.comments:,} lines that start with # were passed over")
    return table
