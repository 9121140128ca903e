"""Verdicts, and how they combine."""

import json

import pytest

from zoo.core.verdicts import Judgement, Verdict, against_floor, combine, worst


@pytest.mark.parametrize("verdict", Verdict)
def test_a_verdict_serves_wherever_its_text_would(verdict):
    text = verdict.value
    assert verdict == text
    assert (str(verdict), f"{verdict}", json.dumps(verdict)) == (text, text, f'"{text}"')
    assert {text: "found"}[verdict] == "found"


@pytest.mark.parametrize(
    "worst_first", [("fail", "inconclusive", "pass", "measured"), ("no-go", "inconclusive", "go", "note")]
)
def test_the_worst_decides(worst_first):
    verdicts = [Verdict(text) for text in worst_first]
    assert [worst(reversed(verdicts[start:])) for start in range(4)] == verdicts


def test_only_the_worst_verdicts_reasons_are_given():
    judgements = [Judgement(Verdict.PASS, "a"), *(Judgement(Verdict.FAIL, reason) for reason in "bcd")]
    assert combine(judgements) == Judgement(Verdict.FAIL, "b; c; d")
    assert combine(judgements, most_reasons=2).reason == "b; c"


def test_an_interval_decides_only_from_one_side_of_the_floor():
    verdicts = [against_floor((0.8, 0.9), floor) for floor in (0.8, 0.85, 0.9, 0.91)]
    assert verdicts == ["pass", "inconclusive", "inconclusive", "fail"]
