"""Each benchmark over time: a line for each version, and the points at which it changed."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from asv.step_detect import detect_steps

from zoo.bench.gates import Standing
from zoo.bench.history.measurements import Measurement, Run
from zoo.bench.judging import floor_of
from zoo.bench.metrics import Row
from zoo.jobs.bench_report.cells import day_of

MOST_RUNS = 200
"""The newest ones that a trend shows."""
_LEAST_RUNS_IN_A_STEP = 3


@dataclass(frozen=True)
class Point:
    place: int
    """Among the runs that the trends show."""
    value: float
    """In the row's shown unit."""
    standing: Standing


@dataclass(frozen=True)
class ChangePoint:
    point: Point
    line: str
    kind: str
    """"regression", "accepted", "recovered", or "step": one that the series shows and no gate raised."""
    size: str
    before: Run

    @property
    def after(self) -> Run:
        return self.point.standing.measurement.run

    @property
    def day(self) -> str:
        return day_of(self.after)


@dataclass(frozen=True)
class Trend:
    name: str
    unit: str
    is_corrected: bool
    """Whether the control has taken the machine's changing speed out of the values."""
    is_red: bool
    lines: dict[str, list[Point]]
    change_points: list[ChangePoint]


def shown_runs(standings: Sequence[Standing]) -> list[Run]:
    """One for each commit, oldest first."""
    return list({each.measurement.run.commit: each.measurement.run for each in standings}.values())[-MOST_RUNS:]


def trends_of(standings: Sequence[Standing], names: Mapping[Row, str], threshold: float) -> list[Trend]:
    """`standings` are one hardware's. Red rows come first, and then those that have ever changed."""
    places = {run.commit: place for place, run in enumerate(shown_runs(standings))}
    by_row: dict[Row, list[Standing]] = {}
    for each in standings:
        if each.measurement.state == "measured" and each.measurement.run.commit in places:
            by_row.setdefault(each.measurement.row, []).append(each)
    trends = [_trend(names[row], by_row[row], places, threshold) for row in sorted(by_row)]
    return sorted(trends, key=lambda trend: (not trend.is_red, not trend.change_points))


def _trend(name: str, standings: list[Standing], places: Mapping[str, int], threshold: float) -> Trend:
    measurements = [each.measurement for each in standings]
    metric = measurements[0].metric
    corrected = _corrected(measurements)
    values = corrected or [each.value for each in measurements]
    lines: dict[str, list[Point]] = {}
    for standing, value in zip(standings, values, strict=True):
        point = Point(places[standing.measurement.run.commit], metric.shown(value), standing)
        lines.setdefault(standing.measurement.run.line, []).append(point)
    floor = floor_of(metric, threshold)
    change_points = [each for line, points in lines.items() for each in _change_points(line, points, floor)]
    return Trend(
        name=name,
        unit=metric.shown_unit(measurements[0].row),
        is_corrected=corrected is not None,
        is_red=any(each.is_red for each in {each.measurement.run.line: each for each in standings}.values()),
        lines=lines,
        change_points=sorted(change_points, key=lambda each: each.point.place),
    )


def _corrected(measurements: list[Measurement]) -> list[float] | None:
    """The values as at the machine's usual speed, if that makes the series steadier."""
    controls = [statistics.geometric_mean(each.control) for each in measurements if each.control]
    names = {each.run.record.control_name for each in measurements if each.run.record}
    if not measurements[0].metric.follows_machine or len(controls) < len(measurements) or len(names) > 1:
        return None
    usual = statistics.median(controls)
    values = [each.value for each in measurements]
    corrected = [value * usual / control for value, control in zip(values, controls, strict=True)]
    return corrected if _roughness(measurements, corrected) < _roughness(measurements, values) else None


def _roughness(measurements: list[Measurement], values: list[float]) -> float:
    by_stack: dict[str, list[float]] = {}
    for measurement, value in zip(measurements, values, strict=True):
        by_stack.setdefault(measurement.stack, []).append(value)
    jumps = [abs(after - before) for series in by_stack.values() for before, after in pairwise(series)]
    return statistics.median(jumps or [0])


def _change_points(line: str, points: list[Point], floor: float) -> list[ChangePoint]:
    at_gates = [each for point in points for each in _at_gate(line, point)]
    taken = {each.point.place + offset for each in at_gates for offset in (-1, 0, 1)}
    return at_gates + [each for each in _steps(line, points, floor) if each.point.place not in taken]


def _at_gate(line: str, point: Point) -> Iterator[ChangePoint]:
    standing = point.standing
    previous = standing.previous
    before = previous.measurement if previous else standing.reference
    if before is None:
        return
    size = standing.ruling.change.text() if standing.ruling.change else ""
    was_failing = previous is not None and previous.is_red and previous.ruling.verdict == "fail"
    if standing.ruling.verdict == "fail" and not was_failing:
        yield ChangePoint(point, line, "regression", size, before.run)
    if standing.ruling.verdict != "pass" and standing.is_accepted:
        yield ChangePoint(point, line, "accepted", size, (standing.reference or before).run)
    if standing.ruling.verdict == "pass" and was_failing:
        yield ChangePoint(point, line, "recovered", size, before.run)


def _steps(line: str, points: list[Point], floor: float) -> Iterator[ChangePoint]:
    """asv's step detection, for steps past the threshold that last."""
    if len(points) < 2 * _LEAST_RUNS_IN_A_STEP or min(point.value for point in points) <= 0:
        return
    metric = points[0].standing.measurement.metric
    if metric.limit is not None:
        return
    for (start, _, old, *_), (first, end, new, *_) in pairwise(detect_steps([point.value for point in points])):
        ratio = new / old if metric.per or metric.better == "higher" else old / new
        if min(first - start, end - first) >= _LEAST_RUNS_IN_A_STEP and min(ratio, 1 / ratio) < floor:
            yield ChangePoint(points[first], line, "step", f"{ratio:.2f}x", points[first - 1].standing.measurement.run)
