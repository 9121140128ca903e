"""The intervals, against published examples and by simulation."""

import math

import numpy as np
import pytest

from zoo.core.statistics import accuracy_interval, change_interval, difference_interval, mean_interval


def test_intervals_against_published_examples():
    assert accuracy_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe, 1998
    low, high = change_interval(0, 0, 500)
    assert -low == high == pytest.approx(3.8415 / 503.8415, abs=1e-5)
    random = np.random.default_rng(0)
    intervals = [change_interval(*random.multinomial(200, [0.02, 0.05, 0.93])[:2], 200) for _ in range(1000)]
    assert 0.93 < np.mean([low <= -0.03 <= high for low, high in intervals]) < 0.97


def test_the_interval_of_a_mean_against_students_table():
    assert mean_interval([1, 2, 3]) == pytest.approx((2 - 4.3027 / math.sqrt(3), 2 + 4.3027 / math.sqrt(3)), abs=1e-4)
    assert mean_interval([1, 2, 3], above=0.005)[1] == pytest.approx(2 + 9.9248 / math.sqrt(3), abs=1e-4)
    assert mean_interval([1]) == (-math.inf, math.inf)
    assert mean_interval([5, 5]) == (5, 5)


@pytest.mark.parametrize("spread", [0.1, 1, 10])
def test_the_interval_of_a_difference_covers_with_three_values_a_side(spread):
    random = np.random.default_rng(0)
    intervals = [difference_interval(random.normal(2, spread, 3), random.normal(0, 1, 3)) for _ in range(1000)]
    assert 0.94 < np.mean([low < 2 < high for low, high in intervals]) < 0.998
