"""From measurements to the cells of the report: their names, their units, and their ratios."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timezone

from zoo.bench.changes import change_between
from zoo.bench.gates import Standing
from zoo.bench.history.measurements import Measurement, Run
from zoo.bench.metrics import Row
from zoo.jobs.bench_report.result import BenchmarkResult, GateResult


def names_of(measurements: Iterable[Measurement]) -> dict[Row, str]:
    """Each row's title, or asv's own name for it where two rows would share a title."""
    titles = {each.row: each.metric.title(each.row) for each in measurements}
    uses = Counter(titles.values())
    return {row: title if uses[title] == 1 else str(row) for row, title in titles.items()}


def cell(name: str, measurement: Measurement, baseline: Measurement | None) -> BenchmarkResult:
    metric = measurement.metric
    is_measured = measurement.state == "measured"
    value = metric.shown(measurement.value) if is_measured else None
    alone = BenchmarkResult(name, measurement.stack, measurement.state, value, metric.shown_unit(measurement.row))
    if not is_measured or baseline is None or baseline.state != "measured" or metric.limit is not None:
        return alone
    change = None if baseline is measurement else change_between(baseline, measurement)
    return replace(alone, ratio=change.ratio, low=change.low, high=change.high) if change else alone


def gate_result(name: str, standing: Standing) -> GateResult:
    change = standing.ruling.change
    return GateResult(
        name=name,
        paddle=standing.measurement.stack,
        verdict="pass" if standing.is_accepted else standing.ruling.verdict,
        held_to=held_to(standing),
        ratio=change.ratio if change else None,
        low=change.low if change else None,
        high=change.high if change else None,
        evidence=change.evidence if change else None,
    )


def held_to(standing: Standing) -> str | None:
    reference = standing.reference
    if reference is None:
        return None
    if reference.stack == standing.measurement.stack:
        return f"its level of {day_of(reference.run)}"
    return f"Paddle {reference.stack}"


def day_of(run: Run) -> str:
    return f"{datetime.fromtimestamp(run.date, timezone.utc):%Y-%m-%d}"
