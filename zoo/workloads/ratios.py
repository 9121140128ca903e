"""Speed as a ratio of interleaved timings, with a 95% interval."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from scipy.stats import binom

Timer = Callable[[], float]
"""Runs one step, and returns its seconds per item."""


@dataclass(frozen=True)
class Ratio:
    """How many times as fast the candidate is as the baseline."""

    ratio: float
    low: float
    high: float
    pairs: int
    baseline_per_second: float
    candidate_per_second: float


def median_interval(values: Sequence[float], confidence: float = 0.95) -> tuple[float, float]:
    """From the order of the values alone, so a few steps that a neighbour disturbed do not widen it."""
    ordered, outside = sorted(values), int(binom.ppf((1 - confidence) / 2, len(values), 0.5))
    return (ordered[outside - 1], ordered[-outside]) if outside else (0.0, math.inf)


def interleave(
    baseline: Timer,
    candidate: Timer,
    seconds: float,
    decided: Callable[[Ratio], bool] = lambda ratio: False,
    confidence: float = 0.95,
) -> Ratio:
    """Time the two in turn, A B, B A and so on, so that the machine's moods fall on both alike."""
    pairs: list[tuple[float, float]] = []
    deadline = time.monotonic() + seconds
    while True:
        pairs += [(baseline(), candidate()), (candidate(), baseline())[::-1]]
        ratios = [before / after for before, after in pairs]
        rates = (1 / statistics.median(side) for side in zip(*pairs, strict=True))
        found = Ratio(statistics.median(ratios), *median_interval(ratios, confidence), len(pairs), *rates)
        if math.isfinite(found.high) and (decided(found) or time.monotonic() > deadline):
            return found
