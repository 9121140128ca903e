"""The bound on a loss without labels, and how many samples would settle a verdict."""

import pytest
from scipy import stats

from zoo.core.statistics import change_interval
from zoo.evaluation.criteria import Projection, against_baseline
from zoo.evaluation.disagreement import Answers, against_float32, share_interval


def judged(changed, samples, other_answer=1):
    float32 = Answers({str(file): 0 for file in range(samples)}, [])
    candidate = Answers({str(file): other_answer if file < changed else 0 for file in range(samples)}, [])
    return against_float32(float32, candidate, 0.01)


@pytest.mark.parametrize(("count", "samples"), [(0, 10), (3, 700), (10, 10)])
def test_the_interval_is_the_exact_one(count, samples):
    assert share_interval(count, samples) == pytest.approx(stats.binomtest(count, samples).proportion_ci())


def test_it_passes_only_where_the_upper_bound_is_within_the_margin():
    """With no disagreement the bound is 1 - 0.025 ** (1 / n), which reaches 1% at n = 368."""
    cases = ((0, 368), (0, 367), (5, 1000), (30, 1000))
    assert [judged(*case).verdict for case in cases] == ["pass", "inconclusive", "inconclusive", "fail"]
    assert judged(0, 100).reason.endswith("about 370 would pass it")
    assert "no number of samples" in judged(1, 100).reason


def test_two_answers_that_are_not_finite_do_not_agree():
    broken = Answers(dict.fromkeys(map(str, range(400)), -1), [])
    assert against_float32(broken, broken, 0.01).verdict == "fail"


@pytest.mark.parametrize(("lost", "ending"), [(0, "about 390 would pass it"), (2, "would fail it")])
def test_the_paired_check_says_how_many_samples_would_settle_it(lost, ending):
    def interval_at(size):
        return change_interval(0, round(lost * size / 100), size)

    reason = against_baseline(interval_at(100), 0.01, Projection(100, interval_at)).reason
    assert reason.endswith(ending)
    needed = int(reason.split("about ")[1].split()[0].replace(",", ""))
    assert against_baseline(interval_at(needed), 0.01).verdict == ending.split()[-2]
