"""Is one result worse than the one that it is held to? docs/measuring.md gives the rules and their reasons."""

import math
import statistics
from dataclasses import dataclass

from zoo.bench.changes import Change, Sample, change_between, machine_speed, plain_change, samples_of, stored_change
from zoo.bench.history.measurements import Measurement
from zoo.bench.history.records import Remeasurement
from zoo.bench.metrics import Metric
from zoo.core.statistics import TAIL
from zoo.core.verdicts import Verdict

DRIFT = 1.4
"""How far past the threshold a timing must be to fail without having taken turns with its reference."""
_STEADY = 1.02
"""The most by which the processes of a steady sample differ."""


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    change: Change | None = None
    remark: str = ""
    """What the figures alone do not say."""
    is_suspect: bool = False
    """Whether measuring both sides again could tell more."""


def floor_of(metric: Metric, threshold: float) -> float:
    """The least ratio that passes. A report's threshold of 1 lets everything pass."""
    return 1 - (threshold if metric.threshold is None or threshold == 1 else metric.threshold)


def looks_well(ratio: float, floor: float) -> bool:
    """Whether a ratio is nearer to 1 than to the floor."""
    return ratio >= math.sqrt(floor)


def against_limit(measurement: Measurement) -> Ruling:
    metric = measurement.metric
    assert metric.limit is not None
    worst = max(measurement.processes, key=lambda value: metric.loss(0, value))
    if metric.loss(metric.limit, worst) > 0:
        return Ruling("fail", remark=f"{worst:.3g} is past its limit of {metric.limit:.3g}")
    return Ruling("pass")


def against_reference(reference: Measurement, measurement: Measurement, threshold: float) -> Ruling:
    floor = floor_of(measurement.metric, threshold)
    again = measurement.remeasurement(reference)
    if again and again.pairs:
        return _after_remeasuring(reference, measurement, again, floor)
    why_not = f"it could not be measured again: {again.error}" if again else "it was not measured again in turns"
    if reference.run.hardware == measurement.run.hardware:
        return _from_stored(reference, measurement, floor, why_not)
    if floor == 0 or measurement.run.record is None or measurement.run.is_same_build(reference.run):
        return Ruling("pass", remark="the first result on this hardware")
    return Ruling("inconclusive", remark=f"its level is from other hardware, and {why_not}", is_suspect=True)


def _after_remeasuring(reference: Measurement, measurement: Measurement, again: Remeasurement, floor: float) -> Ruling:
    change = change_between(reference, measurement)
    before, after = map(list, zip(*again.pairs, strict=True))
    if change is None:
        if _is_worse_by_difference(measurement.metric, before, after, floor):
            return Ruling("fail")
    elif change.high is not None and change.high < floor:
        return Ruling("fail", change)
    elif change.ratio < floor:
        return Ruling("inconclusive", change, f"{len(again.pairs)} pairs of processes did not decide it")
    if reference.run.hardware != measurement.run.hardware:
        return Ruling("pass", change)
    return _reference_today(reference, measurement, Sample(before, again.control), floor) or Ruling("pass", change)


def _reference_today(reference: Measurement, measurement: Measurement, today: Sample, floor: float) -> Ruling | None:
    """The two builds are alike. If both are worse than the stored level, is the machine the reason?"""
    remark = "the earlier build has lost as much, so the cause is outside the code and packages that the history keeps"
    metric = measurement.metric
    stored, candidate = samples_of(reference, measurement)
    if min(*stored.values, *today.values) <= 0:
        is_worse = _is_worse_by_difference(metric, list(stored.values), list(today.values), floor)
        return Ruling("fail", remark=remark) if is_worse else None
    if not candidate.control:
        today = Sample(today.values, [])
    assert measurement.run.record is not None
    change = stored_change(metric, stored, today, tail=TAIL / len(measurement.run.record.rows))
    loss = max(change.ratio, plain_change(metric, stored, today).ratio)
    if not _is_noisy(metric, stored, today):
        return Ruling("fail", change, remark) if loss < floor else None
    if loss >= floor or change.high is None or change.high >= floor:
        return None
    speed = machine_speed(stored, today)
    is_clear = speed is not None and loss / speed < floor and _is_steady(stored) and _is_steady(today)
    return Ruling("fail" if is_clear or loss < floor / DRIFT else "inconclusive", change, remark)


def _from_stored(reference: Measurement, measurement: Measurement, floor: float, why_not: str) -> Ruling:
    metric = measurement.metric
    change = change_between(reference, measurement)
    if change is None:
        is_worse = _is_worse_by_difference(metric, reference.processes, measurement.processes, floor)
        return Ruling("fail" if is_worse else "pass", is_suspect=is_worse)
    samples = samples_of(reference, measurement)
    if change.ratio >= floor:
        return Ruling("pass", change, is_suspect=_may_hide_a_loss(reference, measurement, change, floor))
    is_beyond_drift = change.ratio < floor / DRIFT and (change.high is None or change.high < floor)
    if is_beyond_drift or not _is_noisy(metric, *samples):
        return Ruling("fail", change, why_not if metric.follows_machine else "", is_suspect=True)
    return Ruling("inconclusive", change, why_not, is_suspect=True)


def _may_hide_a_loss(reference: Measurement, measurement: Measurement, change: Change, floor: float) -> bool:
    """For a change above the floor."""
    plain = plain_change(measurement.metric, *samples_of(reference, measurement))
    if plain.ratio < floor and plain.high is not None and plain.high < 1:
        return True  # the control slowed too, but this benchmark may not feel the machine
    if measurement.run.is_same_build(reference.run):
        return False
    is_too_noisy_to_tell = change.evidence != "in turns" and change.low is not None and change.low < floor
    return not looks_well(change.ratio, floor) or (change.ratio < 1 and is_too_noisy_to_tell)


def _is_noisy(metric: Metric, *samples: Sample) -> bool:
    """A time always is, since the machine may have changed between two steady samples."""
    return metric.follows_machine or not all(map(_is_steady, samples))


def _is_steady(sample: Sample) -> bool:
    return max(sample.values) <= _STEADY * min(sample.values)


def _is_worse_by_difference(metric: Metric, before: list[float], after: list[float], floor: float) -> bool:
    """For values that have no ratio, such as a count of errors that was 0: each new one is worse than each old."""
    if floor == 0:
        return False
    allowed = (1 - floor) * abs(statistics.fmean(before))
    return all(metric.loss(old, new) > allowed for old in before for new in after)
