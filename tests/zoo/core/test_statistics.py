"""The intervals, against published examples and by simulation."""

import math

import numpy as np
import pytest

from zoo.core.statistics import accuracy_interval, bootstrap_ratio_interval, change_interval, median_interval


def test_intervals_against_published_examples():
    assert accuracy_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe, 1998
    low, high = change_interval(0, 0, 500)
    assert -low == high == pytest.approx(3.8415 / 503.8415, abs=1e-5)
    random = np.random.default_rng(0)
    intervals = [change_interval(*random.multinomial(200, [0.02, 0.05, 0.93])[:2], 200) for _ in range(1000)]
    assert 0.93 < np.mean([low <= -0.03 <= high for low, high in intervals]) < 0.97


def test_the_medians_interval_covers_whatever_the_tails():
    random = np.random.default_rng(0)
    intervals = [median_interval(random.standard_cauchy(15)) for _ in range(1000)]
    assert 0.94 < np.mean([low < 0 < high for low, high in intervals]) < 0.99
    assert median_interval([1, 2, 3, 4, 5]) == (0, math.inf)
    assert median_interval([1, 2, 3, 4, 5, 6]) == (1, 6)


def test_the_bootstrap_covers_a_ratio_of_medians():
    random = np.random.default_rng(0)
    pairs = [(2 * random.lognormal(0, 0.1, 30), random.lognormal(0, 0.1, 20)) for _ in range(200)]
    intervals = [bootstrap_ratio_interval(*pair) for pair in pairs]
    assert 0.9 < np.mean([low < 2 < high for low, high in intervals]) < 0.995
    assert bootstrap_ratio_interval(*pairs[0]) == intervals[0]
