"""Reading a history into measurements, in the order of their commits."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from checkpoints.errors import ZooError
from zoo.bench.history import RESULTS, SUITE, check_format, refusing_damage
from zoo.bench.history.code import commits_in_order
from zoo.bench.history.hardware import Hardware
from zoo.bench.history.measurements import Column, Measurement, Run, RunState
from zoo.bench.history.records import ResultId, RunRecord, read_accepted, read_records
from zoo.bench.metrics import Metric, Row, parse_metric

MOST_ROWS = 100_000
"""Of one benchmark."""


@dataclass(frozen=True)
class History:
    measurements: list[Measurement]
    """Oldest commit first, and within a commit the oldest Paddle."""
    accepted: frozenset[ResultId]

    @property
    def restarted(self) -> frozenset[str]:
        """The benchmarks that have results of another version of theirs."""
        return frozenset(each.row.benchmark for each in self.measurements if each.is_outdated)

    def hardware_of(self, machine: str | None) -> Hardware:
        """That of the last run under a machine's name, or by default of the last run."""
        in_order = sorted(self.measurements, key=lambda each: each.started)
        by_time = [each.run for each in in_order if not each.is_outdated]
        by_name = {name: run.hardware for run in by_time for name in (run.machine, run.hardware.name)}
        if machine is not None and machine not in by_name:
            raise ZooError(f"the history has no results from {machine}, only from {', '.join(sorted(by_name))}")
        return by_time[-1].hardware if machine is None else by_name[machine]


def read_history(folder: Path) -> History:
    check_format(folder)
    if not (folder / SUITE).is_file():
        raise ZooError(
            f"{folder} holds no benchmark results, since it has no {SUITE}: `zoo bench run` makes them. For those "
            "of `asv run`, name the folder above its results_dir"
        )
    with refusing_damage(folder / SUITE):
        metrics = {name: parse_metric(name, entry) for name, entry in read_suite(folder).items()}
    records = read_records(folder)
    measurements: list[Measurement] = []
    for file, stored, hardware in result_files(folder):
        with refusing_damage(file):
            run = _run(stored, hardware, records)
            for name, values in stored["results"].items():
                columns = dict(zip(stored["result_columns"], values, strict=False))
                if name in metrics:
                    measurements += _measurements(run, metrics[name], columns)
    if all(each.is_outdated for each in measurements):
        raise ZooError(f"{folder} holds no results for the present benchmarks")
    ordered = _without_unselected(_in_order(folder, measurements))
    return History(ordered, frozenset(read_accepted(folder)))


def read_suite(folder: Path) -> dict[str, dict[str, Any]]:
    """The entries of asv's benchmarks.json, by name."""
    if not (folder / SUITE).exists():
        return {}
    with refusing_damage(folder / SUITE):
        entries = json.loads((folder / SUITE).read_bytes())
        return {name: dict(entry) for name, entry in entries.items() if name != "version"}


def result_files(folder: Path) -> list[tuple[Path, dict[str, Any], Hardware]]:
    """Each of asv's result files, with its contents and its hardware.

    One that names less of its hardware, as format 1 did, counts as the first to name the same and more.
    """
    files = []
    for file in sorted((folder / RESULTS).glob("*/*-*.json")):
        with refusing_damage(file):
            stored = json.loads(file.read_bytes())
            files.append((float(stored["date"]), file, stored, Hardware.from_asv(stored["params"])))
    files.sort(key=lambda each: each[0])
    in_full: dict[Hardware, Hardware] = {}
    for *_, hardware in files:
        if hardware.cpu_generation:
            in_full.setdefault(replace(hardware, cpu_generation="", gpu=""), hardware)
    return [(file, stored, in_full.get(hardware, hardware)) for _, file, stored, hardware in files]


def _run(stored: dict[str, Any], hardware: Hardware, records: Mapping[str, RunRecord]) -> Run:
    commit = str(stored.get("commit_hash") or stored["date"])
    return Run(
        commit=commit,
        date=_finite(stored["date"]) / 1000,
        column=Column.from_asv(stored["requirements"], stored.get("env_vars", {})),
        machine=str(stored["params"]["machine"]),
        hardware=hardware,
        record=records.get(commit),
    )


def _measurements(run: Run, metric: Metric, columns: dict[str, Any]) -> Iterator[Measurement]:
    if math.prod(map(len, columns["params"])) > MOST_ROWS:
        raise ValueError(f"{metric.name} has over {MOST_ROWS:,} combinations of parameters")
    is_outdated = columns.get("version") != metric.version
    if is_outdated:
        metric = metric.model_copy(update={"version": str(columns.get("version"))})
    samples = dict(enumerate(columns.get("samples") or []))
    for place, reprs in enumerate(product(*columns["params"])):
        row = Row(metric.name, tuple(map(str, reprs)))
        if run.record and str(row) not in run.record.rows:
            continue
        stored = columns["result"][place] if columns["result"] else None
        state = _state(stored)
        value = float(stored) if stored is not None and state == "measured" else math.nan
        by_process = samples.get(place) if run.record else None
        yield Measurement(
            run=run,
            row=row,
            metric=metric,
            started=_finite(columns.get("started_at") or 1000 * run.date),
            state=state,
            value=value,
            processes=list(map(_finite, by_process or [value])) if state == "measured" else [],
            is_outdated=is_outdated,
        )


def _state(value: object) -> RunState:
    """asv files a failure as null, and a skip as NaN. It also files whatever else a track_ function returns."""
    if not isinstance(value, int | float) or math.isinf(value):
        return "failed"
    return "skipped" if math.isnan(value) else "measured"


def _finite(number: Any) -> float:
    if not math.isfinite(number):
        raise ValueError(f"{number} is not a finite number")
    return float(number)


def _in_order(folder: Path, measurements: list[Measurement]) -> list[Measurement]:
    """By git's order of the commits, or by their dates if git lacks any of them."""
    commits = {each.run.commit for each in measurements}
    places = {commit: place for place, commit in enumerate(commits_in_order(folder, commits))}
    git_knows_all = len(places) == len(commits)

    def order(each: Measurement) -> tuple[Any, ...]:
        run = each.run
        return 0 if git_knows_all else run.date, places.get(run.commit, 0), run.commit, run.age, each.row, each.started

    return sorted(measurements, key=order)


def _without_unselected(measurements: list[Measurement]) -> list[Measurement]:
    """asv files a row that was not selected as skipped. Without a record to tell, a skip hides no earlier result."""
    kept = []
    has_run = set()
    for each in measurements:
        series = each.row, each.stack, each.run.hardware
        if each.state != "skipped":
            has_run.add(series)
        if each.state != "skipped" or each.run.record or series not in has_run:
            kept.append(each)
    return kept
