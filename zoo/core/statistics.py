"""Confidence intervals. Each is at 95% unless it is given other tails."""

import math
import statistics
from collections.abc import Sequence
from functools import cache

from scipy import optimize, stats

from zoo.core.verdicts import Interval

TAIL = 0.025
"""The chance that the truth lies beyond one end of an interval."""
_Z = float(stats.norm.isf(TAIL))


def accuracy_interval(correct: int, samples: int) -> Interval:
    """Wilson's score interval for a share of right answers."""
    low, high = stats.binomtest(correct, samples).proportion_ci(method="wilson")
    return float(low), float(high)


def mean_interval(values: Sequence[float], below: float = TAIL, above: float = TAIL) -> Interval:
    """Student's interval for a mean. The truth is `below` it or `above` it with those chances."""
    if len(values) < 2:
        return -math.inf, math.inf
    mean = statistics.fmean(values)
    error = _standard_error(values)
    freedom = len(values) - 1
    return mean - error * _student(below, freedom), mean + error * _student(above, freedom)


def difference_interval(first: Sequence[float], second: Sequence[float], tail: float = TAIL) -> Interval:
    """For the mean of `first` less that of `second`, which are not paired. Each end errs with the chance `tail`.

    It takes the smaller sample's degrees of freedom. With three values a side, Welch's often covers too little.
    """
    smaller = min(len(first), len(second))
    if smaller < 2:
        return -math.inf, math.inf
    difference = statistics.fmean(first) - statistics.fmean(second)
    reach = math.hypot(_standard_error(first), _standard_error(second)) * _student(tail, smaller - 1)
    return difference - reach, difference + reach


@cache
def _student(tail: float, freedom: int) -> float:
    return float(stats.t.isf(tail, freedom))


def _standard_error(values: Sequence[float]) -> float:
    return statistics.stdev(values) / math.sqrt(len(values))


def change_interval(gained: int, lost: int, samples: int) -> Interval:
    """Tango's score interval for the change of an accuracy on the same samples. SciPy has none for paired shares.

    It stays honest when no sample changed.
    """
    return _lower_limit(gained, lost, samples), -_lower_limit(lost, gained, samples)


def _lower_limit(gained: int, lost: int, samples: int) -> float:
    def excess(change: float) -> float:
        # The likeliest share of lost samples given `change`, as the root of a quadratic.
        b = -gained - lost + (2 * samples - gained + lost) * change
        c = -lost * change * (1 - change)
        share = (math.sqrt(max(b * b - 8 * samples * c, 0)) - b) / (4 * samples)
        variance = samples * (2 * share + change * (1 - change))
        return gained - lost - samples * change - _Z * math.sqrt(max(variance, 0))

    if lost == samples:
        return -1.0
    return float(optimize.brentq(excess, -1, (gained - lost) / samples - 1e-12))
