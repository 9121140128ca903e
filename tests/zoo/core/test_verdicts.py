"""Verdicts, and how they combine."""

import pytest

from zoo.core.verdicts import Judgement, against_floor, combine, worst


@pytest.mark.parametrize(
    "worst_first", [("fail", "inconclusive", "pass", "measured"), ("no-go", "inconclusive", "go", "note")]
)
def test_the_worst_decides(worst_first):
    assert [worst(reversed(worst_first[start:])) for start in range(4)] == list(worst_first)


def test_only_the_worst_verdicts_reasons_are_given():
    judgements = [Judgement("pass", "a"), *(Judgement("fail", reason) for reason in "bcd")]
    assert combine(judgements) == Judgement("fail", "b; c; d")
    assert combine(judgements, most_reasons=2).reason == "b; c"


def test_an_interval_decides_only_from_one_side_of_the_floor():
    verdicts = [against_floor((0.8, 0.9), floor) for floor in (0.8, 0.85, 0.9, 0.91)]
    assert verdicts == ["pass", "inconclusive", "inconclusive", "fail"]
