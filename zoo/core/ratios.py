"""Speed as a ratio: the one method by which two things are compared. docs/measuring.md explains it.

A sample is a pair of fresh processes that take turns step by step. The turns cancel the machine's drift, and the
restarts show how much one process differs from the next, which no number of steps in a single process can.
"""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count, islice

from zoo.core.statistics import TAIL, mean_interval
from zoo.core.timing import Timer, take_turns, typical
from zoo.core.verdicts import Verdict, against_floor

Side = Callable[[ExitStack], Timer]
"""Starts a fresh process and warms it up. What must be closed afterwards goes on the ExitStack."""
Pair = tuple[float, float]
"""What one process of the baseline cost, and one of the candidate. Less is better."""

LOOKS = (3, 5, 8, 12, 18, 27)
"""The numbers of pairs after which `decide` looks at the interval. The error rate is shared among them."""
_SECONDS_PER_PAIR = 4
_LARGEST_LOGARITHM = 700


@dataclass(frozen=True)
class Ratio:
    """How many times as fast the candidate is as the baseline, with its interval."""

    ratio: float
    low: float
    high: float
    pairs: int
    """Of processes."""
    baseline_per_second: float
    candidate_per_second: float

    def text(self) -> str:
        return f"{self.ratio:.2f}x [{self.low:.2f}, {self.high:.2f}]"


@dataclass(frozen=True)
class Floor:
    """The least ratio to accept."""

    ratio: float
    comparisons: int = 1
    """How many are held to a floor in the same report. They share the chance of a false alarm."""

    def ratio_of(self, pairs: Sequence[Pair]) -> Ratio:
        """With an interval that holds at whichever of the LOOKS the sampling stopped."""
        tail = TAIL / len(LOOKS)
        return speed_ratio(pairs, below=tail, above=tail / self.comparisons)

    def verdict(self, speed: Ratio) -> Verdict:
        return against_floor((speed.low, speed.high), self.ratio)


def speed_ratio(pairs: Sequence[Pair], below: float = TAIL, above: float = TAIL) -> Ratio:
    """The geometric mean of the pairs' ratios. The truth is `below` or `above` its interval with those chances."""
    logarithms = [math.log(baseline / candidate) for baseline, candidate in pairs]
    low, high = mean_interval(logarithms, below, above)
    return Ratio(
        ratio=bounded_exp(statistics.fmean(logarithms)),
        low=bounded_exp(low),
        high=bounded_exp(high),
        pairs=len(pairs),
        baseline_per_second=1 / statistics.geometric_mean(baseline for baseline, _ in pairs),
        candidate_per_second=1 / statistics.geometric_mean(candidate for _, candidate in pairs),
    )


def bounded_exp(logarithm: float) -> float:
    """Infinite where math.exp would overflow, as at the end of a very wide interval."""
    return math.exp(logarithm) if logarithm < _LARGEST_LOGARITHM else math.inf


def process_pairs(baseline: Side, candidate: Side, seconds: float) -> Iterator[Pair]:
    """Endless pairs of fresh processes, each pair timed for `seconds`. The two sides start first in turn."""
    for number in count():
        with ExitStack() as resources:
            step = -1 if number % 2 else 1
            timers = [start(resources) for start in (baseline, candidate)[::step]]
            baseline_times, candidate_times = take_turns(timers, seconds)[::step]
        yield typical(baseline_times), typical(candidate_times)


def compare(baseline: Side, candidate: Side, seconds: float) -> Ratio:
    """Measure a ratio with `seconds` of timing, spread over a number of pairs that is fixed beforehand."""
    pairs = max(LOOKS[0], round(seconds / _SECONDS_PER_PAIR))
    return speed_ratio(list(islice(process_pairs(baseline, candidate, seconds / pairs), pairs)))


def decide(
    pairs: Iterator[Pair],
    floor: Floor,
    seconds: float = math.inf,
    give_up: Callable[[Ratio], bool] = lambda speed: False,
) -> Ratio:
    """Take pairs until the interval lies on one side of the floor, the LOOKS or the `seconds` end, or `give_up`.

    Where the seconds end between two looks, that last look takes the place of the next.
    """
    deadline = time.monotonic() + seconds
    taken: list[Pair] = []
    for pair in islice(pairs, LOOKS[-1]):
        taken.append(pair)
        if len(taken) >= LOOKS[0] and time.monotonic() >= deadline:
            break
        if len(taken) in LOOKS:
            speed = floor.ratio_of(taken)
            if floor.verdict(speed) != "inconclusive" or give_up(speed):
                break
    return floor.ratio_of(taken)
