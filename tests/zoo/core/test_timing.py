"""The timing loop, on timers that report made-up times."""

import pytest

from zoo.core.timing import take_turns, typical


def test_timers_take_turns_forwards_and_backwards():
    calls = []

    def timer(name):
        return lambda: calls.append(name) or len(calls)

    samples = take_turns([timer("a"), timer("b"), timer("c")], seconds=0, least_rounds=3)
    assert "".join(calls) == "abccbaabccba"
    assert samples == [[1, 6, 7, 12], [2, 5, 8, 11], [3, 4, 9, 10]]
    assert take_turns([lambda: 1.0], seconds=0, least_rounds=3) == [[1.0] * 3]


def test_a_burst_does_not_move_the_typical_step():
    assert typical([1, 2, 2, 2, 50]) == pytest.approx(2)
    assert typical([1, 4]) == pytest.approx(2)
    assert typical([0, 0]) > 0
