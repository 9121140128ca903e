"""How a result differs from another, by the best evidence that the history has."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from zoo.bench.history.measurements import Measurement
from zoo.bench.history.records import Remeasurement
from zoo.bench.metrics import Metric
from zoo.core.ratios import Floor, Pair, Ratio, bounded_exp, speed_ratio
from zoo.core.statistics import TAIL, difference_interval

Evidence = Literal["measured again", "in turns", "by the control", "as stored"]
_STEADIER = 3
"""A benchmark that is so many times as steady by itself as against the control does not feel the machine."""


@dataclass(frozen=True)
class Change:
    ratio: float
    """Above 1 is better, whatever the unit."""
    low: float | None
    high: float | None
    """The interval is None where a side has only one process."""
    evidence: Evidence

    def text(self) -> str:
        interval = "" if self.low is None else f" [{self.low:.2f}, {self.high:.2f}]"
        return f"{self.ratio:.2f}x{interval}"


@dataclass(frozen=True)
class Sample:
    """The processes of one build at one time."""

    values: Sequence[float]
    control: Sequence[float]
    """The control's seconds beside each, or nothing."""


def change_between(reference: Measurement, candidate: Measurement) -> Change | None:
    """None where a value is not positive, and there is no ratio."""
    metric = candidate.metric
    if (again := candidate.remeasurement(reference)) and again.pairs:
        return remeasured_change(metric, again)
    if min(*reference.processes, *candidate.processes) <= 0:
        return None
    took_turns = candidate.run.record is not None and candidate.run.record is reference.run.record
    if took_turns and len(reference.processes) == len(candidate.processes):
        pairs = list(zip(reference.processes, candidate.processes, strict=True))
        return _from_ratio(speed_ratio(costs(metric, pairs)), "in turns")
    return stored_change(metric, *samples_of(reference, candidate))


def remeasured_change(metric: Metric, again: Remeasurement) -> Change | None:
    if min(min(pair) for pair in again.pairs) <= 0:
        return None
    return _from_ratio(Floor(1, again.comparisons).ratio_of(costs(metric, again.pairs)), "measured again")


def costs(metric: Metric, pairs: Sequence[Pair]) -> list[Pair]:
    return [(metric.cost(before), metric.cost(after)) for before, after in pairs]


def samples_of(reference: Measurement, candidate: Measurement) -> tuple[Sample, Sample]:
    """With their controls, if both ran the same one."""
    records = reference.run.record, candidate.run.record
    same_control = records[0] and records[1] and records[0].control_name == records[1].control_name
    return (
        Sample(reference.processes, reference.control if same_control else []),
        Sample(candidate.processes, candidate.control if same_control else []),
    )


def stored_change(metric: Metric, before: Sample, after: Sample, tail: float = TAIL) -> Change:
    """Between samples that did not take turns. The control takes the machine's own change out, where it can."""
    plain = _log_costs(metric, before), _log_costs(metric, after)
    has_control = all(len(sample.control) == len(sample.values) for sample in (before, after))
    if metric.follows_machine and has_control:
        corrected = _against_control(plain[0], before), _against_control(plain[1], after)
        if _STEADIER * _spread(plain) >= _spread(corrected):
            return _from_logarithms(*corrected, tail, "by the control")
    return _from_logarithms(*plain, tail, "as stored")


def plain_change(metric: Metric, before: Sample, after: Sample) -> Change:
    """With the machine's own change left in."""
    return _from_logarithms(_log_costs(metric, before), _log_costs(metric, after), TAIL, "as stored")


def machine_speed(before: Sample, after: Sample) -> float | None:
    """How many times as fast the control ran beside `after`, if it ran beside both."""
    if not before.control or not after.control:
        return None
    return statistics.geometric_mean(before.control) / statistics.geometric_mean(after.control)


def _log_costs(metric: Metric, sample: Sample) -> list[float]:
    return [math.log(metric.cost(value)) for value in sample.values]


def _against_control(log_costs: Sequence[float], sample: Sample) -> list[float]:
    return [cost - math.log(control) for cost, control in zip(log_costs, sample.control, strict=True)]


def _spread(sides: tuple[list[float], list[float]]) -> float:
    return math.hypot(*map(statistics.pstdev, sides))


def _from_logarithms(before: list[float], after: list[float], tail: float, evidence: Evidence) -> Change:
    ratio = bounded_exp(statistics.fmean(before) - statistics.fmean(after))
    low, high = map(bounded_exp, difference_interval(before, after, tail))
    return Change(ratio, None, None, evidence) if math.isinf(high) else Change(ratio, low, high, evidence)


def _from_ratio(speed: Ratio, evidence: Evidence) -> Change:
    if math.isinf(speed.high):
        return Change(speed.ratio, None, None, evidence)
    return Change(speed.ratio, speed.low, speed.high, evidence)
