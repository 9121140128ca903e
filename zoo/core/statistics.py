"""Confidence intervals. Each is at 95% unless it takes a `confidence`."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import optimize, stats

from checkpoints.checkpoint import Array
from zoo.core.verdicts import Interval

_Z = float(stats.norm.ppf(0.975))
_RESAMPLES = 2000


def accuracy_interval(correct: int, samples: int) -> Interval:
    """Wilson's score interval for a share of right answers."""
    low, high = stats.binomtest(correct, samples).proportion_ci(method="wilson")
    return float(low), float(high)


def median_interval(ratios: Sequence[float], confidence: float = 0.95) -> Interval:
    """From the order of the values alone, so a few that a neighbour disturbed do not widen it.

    Too few values to exclude anything give 0 to infinity.
    """
    low, high = stats.quantile_test(ratios).confidence_interval(confidence)
    if math.isnan(low) or math.isnan(high):
        return 0.0, math.inf
    return float(low), float(high)


def bootstrap_ratio_interval(numerators: Sequence[float], denominators: Sequence[float]) -> Interval:
    """The percentile bootstrap of a ratio of medians, for two samples that are not paired. It is seeded."""

    def ratio_of_medians(above: Array, below: Array, axis: int) -> Array:
        return np.asarray(np.median(above, axis) / np.median(below, axis))

    resampled = stats.bootstrap(
        (numerators, denominators),
        ratio_of_medians,
        n_resamples=_RESAMPLES,
        method="percentile",
        rng=np.random.default_rng(0),
    )
    low, high = resampled.confidence_interval
    return float(low), float(high)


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
