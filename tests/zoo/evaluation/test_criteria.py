"""The rules by which an accuracy passes."""

from zoo.core.statistics import accuracy_interval
from zoo.evaluation.criteria import against_expected, against_published


def test_verdicts():
    assert [against_published(correct, 50_000, 0.7646).verdict for correct in (37_848, 37_847)] == ["pass", "fail"]
    cases = ((40_000, 50_000), (40, 50), (20, 50))
    assert [against_expected(accuracy_interval(*case), 0.8, 0.01).verdict for case in cases] == [
        "pass",
        "inconclusive",
        "fail",
    ]
