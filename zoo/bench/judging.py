"""Is one result worse than the one that it is held to? docs/measuring.md gives the rules and their reasons."""

import math
import statistics
from dataclasses import dataclass, replace

from zoo.bench.changes import Change, Sample, change_between, machine_speed, plain_change, samples_of, stored_change
from zoo.bench.history.measurements import Measurement
from zoo.bench.history.records import Remeasurement
from zoo.bench.metrics import Metric
from zoo.core.statistics import TAIL
from zoo.core.verdicts import Verdict

DEFAULT_THRESHOLD = 0.1
DRIFT = 1.4
"""How far past the threshold a timing must be to fail without having taken turns with its reference."""
_STEADY = 1.02
"""The most by which the processes of a steady sample differ."""
_OUTSIDE = "the earlier build has lost as much, so the cause is outside the code and packages that the history keeps"


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    change: Change | None = None
    remark: str = ""
    """What the figures alone do not say. A report shows it also where the result passes."""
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


def against_reference(reference: Measurement, measurement: Measurement, threshold: float, was_red: bool) -> Ruling:
    """A series that `was_red` needs the same evidence for its recovery as for the alarm."""
    floor = floor_of(measurement.metric, threshold)
    again = measurement.remeasurement(reference)
    if again and again.suspect_broke:
        return Ruling("fail", remark=f"it broke when it was measured again: {again.error}")
    if again and again.pairs:
        return _after_remeasuring(reference, measurement, again, floor, was_red)
    why_not = f"it could not be measured again: {again.error}" if again else "it was not measured again in turns"
    if reference.run.hardware == measurement.run.hardware:
        ruling = _from_stored(reference, measurement, floor, why_not)
        remark = why_not if again else ruling.remark
        return replace(ruling, remark=remark, is_suspect=ruling.is_suspect or was_red)
    if floor == 0 or measurement.run.record is None or measurement.run.is_same_build(reference.run):
        return Ruling("pass")
    return Ruling("inconclusive", remark=f"it is held to a result from other hardware, and {why_not}", is_suspect=True)


def _after_remeasuring(
    reference: Measurement, measurement: Measurement, again: Remeasurement, floor: float, was_red: bool
) -> Ruling:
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
    today = Sample(before, again.control)
    return _shared_loss(reference, measurement, today, floor, was_red) or Ruling("pass", change)


def _shared_loss(
    reference: Measurement, measurement: Measurement, today: Sample, floor: float, was_red: bool
) -> Ruling | None:
    """The two builds are alike. Is the earlier one `today` worse than it was, by more than the machine explains?"""
    metric = measurement.metric
    stored, candidate = samples_of(reference, measurement)
    if min(*stored.values, *today.values) <= 0:
        is_worse = _is_worse_by_difference(metric, list(stored.values), list(today.values), floor)
        return Ruling("fail", remark=_OUTSIDE) if is_worse else None
    if not candidate.control:
        today = Sample(today.values, [])
    assert measurement.run.record is not None
    change = stored_change(metric, stored, today, tail=TAIL / len(measurement.run.record.rows))
    plain = plain_change(metric, stored, today).ratio
    if plain >= floor:
        return None
    if not _is_noisy(metric, stored, today):
        return Ruling("fail", change, _OUTSIDE)

    speed = machine_speed(stored, today)
    by_machine = min(1, speed or 1)
    unexplained = plain / by_machine
    high = math.inf if change.high is None else change.high
    is_steadily_worse = _is_steady(stored) and _is_steady(today) and high < floor
    if unexplained >= floor:  # but a steady time does not feel the machine, so the control may not be the reason
        return Ruling("inconclusive", change, _OUTSIDE) if is_steadily_worse else None
    is_apart = all(metric.loss(old, new) > 0 for old in stored.values for new in today.values)
    if speed is not None and is_apart and (is_steadily_worse or unexplained < floor / DRIFT):
        return Ruling("fail", change, _OUTSIDE)
    unexplained_high = high if change.evidence == "by the control" else high / by_machine
    if was_red or unexplained_high < floor:
        return Ruling("inconclusive", change, _OUTSIDE)
    return Ruling("pass", change, f"both builds are at {change.text()} of the stored level, which may be noise")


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
