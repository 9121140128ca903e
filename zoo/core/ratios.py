"""Speed as a ratio: the one estimate of how many times as fast one thing is as another."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from zoo.core.statistics import bootstrap_ratio_interval, median_interval
from zoo.core.timing import Samples, Timer, take_turns
from zoo.core.verdicts import Interval

_LEAST_SAMPLES = 3


@dataclass(frozen=True)
class Ratio:
    """How many times as fast the candidate is as the baseline, with its interval."""

    ratio: float
    low: float
    high: float
    pairs: int
    baseline_per_second: float
    candidate_per_second: float


def speed_ratio(baseline: Sequence[float], candidate: Sequence[float], confidence: float = 0.95) -> Ratio:
    """The median of the ratios of paired times. With too few pairs, its interval is 0 to infinity."""
    ratios = [before / after for before, after in zip(baseline, candidate, strict=True)]
    low, high = median_interval(ratios, confidence)
    return Ratio(
        ratio=statistics.median(ratios),
        low=low,
        high=high,
        pairs=len(ratios),
        baseline_per_second=1 / statistics.median(baseline),
        candidate_per_second=1 / statistics.median(candidate),
    )


def one_pair_interval(baseline: Sequence[float], candidate: Sequence[float]) -> Interval | None:
    """For two stored runs, which did not take turns. They are a single pair, whose ratio is that of their medians.

    The interval comes from their samples, so it holds the noise within each run and not the drift between the two.
    """
    if min(len(baseline), len(candidate)) < _LEAST_SAMPLES:
        return None
    return bootstrap_ratio_interval(baseline, candidate)


def interleave(
    baseline: Timer,
    candidate: Timer,
    seconds: float,
    decided: Callable[[Ratio], bool] = lambda ratio: False,
    confidence: float = 0.95,
) -> Ratio:
    """Time two warm workloads in turn until `seconds` end or the ratio is `decided`, and it has an interval."""

    def ratio_of(samples: Samples) -> Ratio:
        return speed_ratio(samples[0], samples[1], confidence)

    # The range of n ratios misses their true median with a chance of 2 / 2**n.
    least_pairs = math.ceil(math.log2(2 / (1 - confidence)))
    samples = take_turns(
        [baseline, candidate], seconds, least_rounds=least_pairs, enough=lambda samples: decided(ratio_of(samples))
    )
    return ratio_of(samples)
