"""What changed, in sentences: first the problems, then whatever else a reader should know of the last run."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from zoo.bench.changes import machine_speed, samples_of
from zoo.bench.gates import Standing
from zoo.bench.history.measurements import Run
from zoo.bench.judging import floor_of
from zoo.bench.metrics import Row
from zoo.jobs.bench_report.cells import held_to
from zoo.jobs.bench_report.result import figure

_NOTABLE_MACHINE_CHANGE = 1.1
_MOST_NAMES = 6


def problem(name: str, standing: Standing) -> str:
    """For a standing that is red."""
    measurement = standing.measurement
    ruling = standing.ruling
    if measurement.state == "failed":
        return f"{name} failed on {measurement.stack}" + (f": {ruling.remark}" if ruling.remark else "")
    subject = f"{name} on {measurement.stack}"
    reference = standing.reference
    if reference is None or (ruling.change is None and reference.run.hardware != measurement.run.hardware):
        return f"{subject}: {ruling.remark}"
    if ruling.change:
        verb = "fell to" if ruling.verdict == "fail" else "may have fallen to"
        sentence = f"{subject} {verb} {ruling.change.text()} of {held_to(standing)}"
    else:
        before, after = (figure(measurement.metric.shown(each.value)) for each in (reference, measurement))
        sentence = f"{subject} went to {after}, from {before} at {held_to(standing)}"
    return f"{sentence}; {ruling.remark}" if ruling.remark else sentence


def other_changes(
    last_run: Sequence[Standing], names: Mapping[Row, str], restarted: frozenset[str], threshold: float
) -> Iterator[str]:
    for standing in last_run:
        if news := _news_of(standing, threshold):
            yield f"{names[standing.measurement.row]} on {standing.measurement.stack} {news}"
    yield from dict.fromkeys(filter(None, map(_software_change, last_run)))
    yield from _machine_change(last_run)
    unheld = [each for each in last_run if each.previous is None and each.reference is None]
    if anew := sorted({each.measurement.row.benchmark for each in unheld} & restarted):
        yield f"the version of {_listed(anew)} changed, so its history starts anew and nothing holds it"
    first = [each for each in unheld if each.measurement.state == "measured" and each.measurement.metric.limit is None]
    if first:
        yield f"first results, which later runs are held to: {len(first)}"


def _news_of(standing: Standing, threshold: float) -> str | None:
    measurement = standing.measurement
    change = standing.ruling.change
    previous = standing.previous
    if standing.is_red:
        return None
    if standing.ruling.verdict != "pass":
        return "was accepted" + (f" at {change.text()} of {held_to(standing)}" if change else "")
    if measurement.state == "skipped":
        return "is now skipped" if previous and previous.measurement.state == "measured" else None
    if previous and previous.is_red:
        return "has recovered"
    if change and change.low is not None and change.low * floor_of(measurement.metric, threshold) > 1:
        is_own_level = standing.reference is not None and standing.reference.stack == measurement.stack
        advice = "; `zoo bench accept` would hold it there" if is_own_level and not standing.is_accepted else ""
        return f"rose to {change.text()} of {held_to(standing)}{advice}"
    return None


def _software_change(standing: Standing) -> str | None:
    if standing.previous is None:
        return None
    differences = software_differences(standing.previous.measurement.run, standing.measurement.run)
    return f"on {standing.measurement.stack}, since the run before: {_listed(differences)}" if differences else None


def software_differences(before: Run, after: Run) -> list[str]:
    """Such as "paddlepaddle 3.3.0 to 3.3.1", and "the code"."""
    differences = []
    if before.packages and after.packages:
        old = {"python": before.packages.python, **before.packages.versions}
        new = {"python": after.packages.python, **after.packages.versions}
        changed = sorted((name for name in old.keys() & new.keys() if old[name] != new[name]), key=_paddle_first)
        differences = [f"{name} {old[name]} to {new[name]}" for name in changed]
    if before.code != after.code:
        differences.append(f"code {before.code} to {after.code}")
    return differences


def _paddle_first(package: str) -> tuple[bool, str]:
    return not package.startswith(("paddlepaddle", "nvidia-dali")), package


def _machine_change(last_run: Sequence[Standing]) -> Iterator[str]:
    samples = [samples_of(each.previous.measurement, each.measurement) for each in last_run if each.previous]
    speeds = [speed for before, after in samples if (speed := machine_speed(before, after))]
    speed = statistics.median(speeds or [1])
    if max(speed, 1 / speed) > _NOTABLE_MACHINE_CHANGE:
        yield f"the control ran at {speed:.2f}x of the run before: the machine itself was {_pace(speed)}"


def _pace(speed: float) -> str:
    return "faster" if speed > 1 else "slower"


def _listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + rest
