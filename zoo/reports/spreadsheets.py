"""Tables as CSV in which a spreadsheet finds no formula."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from checkpoints.atomic import not_read_back, replacing

_FORMULA_STARTS = tuple("=+-@\t\r")


def write_table(path: Path, table: pd.DataFrame) -> None:
    with replacing(path) as draft:
        _without_formulas(table).to_csv(draft, index=False, errors="backslashreplace")
        with draft.open(encoding="utf-8", newline="") as file:
            if sum(1 for _ in csv.reader(file)) < len(table) + 1:
                raise not_read_back(path)


def as_csv(rows: Sequence[Mapping[str, object]]) -> str:
    return str(_without_formulas(pd.DataFrame(rows)).to_csv(index=False))


def _without_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """A guarded path is still the same path."""
    guarded = {}
    for name in table.columns:
        if pd.api.types.is_string_dtype(table[name]):
            guard = "./" if name == "file" else "'"
            guarded[name] = [guard + cell if _is_formula(cell) else cell for cell in table[name].tolist()]
    return table.assign(**guarded)


def _is_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.startswith(_FORMULA_STARTS)
