"""Adding a run's results to a history, through asv's own classes so that asv's commands read them."""

import json
import math
import platform
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from asv.environment import get_env_name
from asv.machine import Machine
from asv.results import Results
from asv.runner import BenchmarkResult

from checkpoints.atomic import write_text
from zoo.bench.history import RESULTS, SUITE
from zoo.bench.history.hardware import Hardware
from zoo.bench.history.measurements import Column
from zoo.bench.history.reading import read_suite
from zoo.bench.metrics import Row, parse_metric

Values = Mapping[Row, Sequence[float] | None]
"""For each row a value from every process, no value if it was skipped, and None if it failed."""


@dataclass(frozen=True)
class Filing:
    """Where a run's results go."""

    folder: Path
    commit: str
    machine: str
    hardware: Hardware


def write_results(filing: Filing, entries: Sequence[dict[str, Any]], by_column: Mapping[Column, Values]) -> None:
    """`entries` are those of benchmarks.json for the benchmarks that ran."""
    machine = filing.hardware.as_asv(filing.machine)
    _add_to_suite(filing.folder, entries)
    write_machine(filing.folder / RESULTS, machine)
    date = round(1000 * time.time())
    for column, values in by_column.items():
        results = _new_results(column, machine, filing.commit, date)
        for entry in entries:
            results.add_result(entry, _as_asv_result(entry, values), record_samples=True)
        with tempfile.TemporaryDirectory(prefix="zoo-results-") as scratch:
            results.save(scratch)  # asv writes in place, so a reader could see half a file
            (file,) = Path(scratch).glob("*/*.json")
            write_text(filing.folder / RESULTS / file.relative_to(scratch), file.read_text(encoding="utf-8"))


def write_machine(results_folder: Path, machine: Mapping[str, str]) -> None:
    text = json.dumps({**machine, "version": Machine.api_version}, indent=1)
    write_text(results_folder / machine["machine"] / "machine.json", text)


def write_suite(folder: Path, entries: Mapping[str, object]) -> None:
    write_text(folder / SUITE, json.dumps({**entries, "version": Benchmarks.api_version}, indent=1))


def _add_to_suite(folder: Path, entries: Sequence[dict[str, Any]]) -> None:
    """Earlier runs' entries stay, since they may have had another suite or other cards."""
    suite = read_suite(folder)
    for entry in entries:
        per_when = suite.get(entry["name"], {}).get("per_when", {}) | entry.get("per_when", {})
        suite[entry["name"]] = entry | {"per_when": per_when}
    write_suite(folder, suite)


def _new_results(column: Column, machine: Mapping[str, str], commit: str, date: int) -> Any:
    python = ".".join(platform.python_version_tuple()[:2])
    requirements = column.requirements()
    variables = column.variables()
    tagged_variables = {("nobuild", name): value for name, value in variables.items()}
    name = get_env_name("zoo", python, requirements, tagged_variables)
    return Results({**machine, "python": python, **requirements}, requirements, commit, date, python, name, variables)


def _as_asv_result(entry: dict[str, Any], values: Values) -> Any:
    """asv's samples are the processes' values, so its own intervals are over processes too."""
    by_row = [values.get(row, []) for row in parse_metric(entry["name"], entry).rows()]
    return BenchmarkResult(
        result=[None if each is None else each[0] if each else math.nan for each in by_row],
        samples=[list(each) if each else None for each in by_row],
        number=[1 if each else None for each in by_row],
        errcode=0,
        stderr="",
        profile=None,
    )
