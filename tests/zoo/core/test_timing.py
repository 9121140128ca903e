"""The timing loop and the ratio, on timers that report made-up times."""

import math

import numpy as np
import pytest

from zoo.core.ratios import interleave, speed_ratio
from zoo.core.timing import take_turns


def test_timers_take_turns_forwards_and_backwards():
    calls = []

    def timer(name):
        return lambda: calls.append(name) or len(calls)

    samples = take_turns([timer("a"), timer("b"), timer("c")], seconds=0, least_rounds=3)
    assert "".join(calls) == "abccbaabccba"
    assert samples == [[1, 6, 7, 12], [2, 5, 8, 11], [3, 4, 9, 10]]
    assert take_turns([lambda: 1.0], seconds=0, least_rounds=3) == [[1.0] * 3]


def test_interleaving_cancels_drift():
    clock = iter(np.linspace(1, 3, 1000))
    speed = interleave(lambda: next(clock), lambda: next(clock) / 2, 60, lambda ratio: ratio.pairs >= 100)
    assert speed.pairs == 100
    assert speed.low < 2 < speed.high < 2.01


@pytest.mark.parametrize(("confidence", "pairs"), [(0.95, 6), (0.99, 8)])
def test_with_no_time_left_it_still_reaches_an_interval(confidence, pairs):
    speed = interleave(lambda: 3.0, lambda: 2.0, 0, confidence=confidence)
    assert (speed.pairs, speed.low, speed.high) == (pairs, 1.5, 1.5)


def test_the_ratio_is_the_median_of_the_pairs():
    speed = speed_ratio([2, 20, 200], [1, 100, 100])
    assert (speed.ratio, speed.low, speed.high) == (2, 0, math.inf)
    assert (speed.baseline_per_second, speed.candidate_per_second) == (1 / 20, 1 / 100)
