"""The rules by which an accuracy passes."""

from collections.abc import Callable
from dataclasses import dataclass

from checkpoints.card import Card
from zoo.core.statistics import accuracy_interval
from zoo.core.verdicts import Interval, Judgement, against_floor, check_fraction
from zoo.data.dataset import Dataset
from zoo.data.splits import counted_samples
from zoo.evaluation.metrics import MeasuredAccuracy
from zoo.evaluation.settling import what_would_settle

DEFAULT_MARGIN = 0.01
DEFAULT_MAX_SKIPPED = 0.01
MLPERF_SHARE = 0.99


@dataclass(frozen=True, kw_only=True)
class Criteria:
    """What the user asks of an accuracy. Each is a fraction."""

    expect: float | None = None
    margin: float = DEFAULT_MARGIN
    """The loss of top-1 to accept, against `expect` or a baseline run."""
    max_skipped: float = DEFAULT_MAX_SKIPPED

    def __post_init__(self) -> None:
        check_fraction("--expect", self.expect)
        check_fraction("--margin", self.margin)
        check_fraction("--max-skipped", self.max_skipped)


@dataclass(frozen=True)
class Projection:
    """What more samples would give, were they like those that were scored."""

    samples: int
    interval_at: Callable[[int], Interval]


def judge(accuracy: MeasuredAccuracy, card: Card, dataset: Dataset, criteria: Criteria) -> list[Judgement]:
    """All that can be said of one run by itself."""
    judgements = [Judgement("measured", "give --expect or a baseline run to have the accuracy judged")]
    if len(accuracy.skipped) > criteria.max_skipped * len(dataset):
        share = f"{len(accuracy.skipped):,} of {len(dataset):,} files"
        allowed = f"{100 * criteria.max_skipped:g}%"
        judgements.append(Judgement("fail", f"{share} were skipped, over the {allowed} allowed"))
    if accuracy.non_finite:
        judgements.append(Judgement("fail", f"{accuracy.non_finite:,} samples have logits that are not finite"))
    if criteria.expect is not None:
        projection = Projection(accuracy.samples, lambda size: accuracy_interval(round(accuracy.top1 * size), size))
        judgements.append(against_expected(accuracy.top1_interval, criteria.expect, criteria.margin, projection))
    elif card.accuracy and dataset.split and dataset.split == card.accuracy.split:
        counted = counted_samples(dataset.split, len(dataset), dataset.reading.missing if dataset.reading else 0)
        judgements.append(against_published(accuracy.top1_correct, counted, card.accuracy.top1))
    return judgements


def against_published(correct: int, listed: int, published: float) -> Judgement:
    """MLPerf's rule. The split is the whole population, so there is no sampling error to allow for."""
    top1 = correct / listed
    floor = MLPERF_SHARE * published
    passed = top1 >= floor
    return Judgement(
        "pass" if passed else "fail",
        f"top-1 {top1:.3%} on the published split {'reaches' if passed else 'is below'} {floor:.3%}, "
        f"which is 99% of the published {published:.3%}",
    )


def against_expected(top1: Interval, expected: float, margin: float, projection: Projection | None = None) -> Judgement:
    floor = expected - margin
    return _explained(
        top1,
        floor,
        projection,
        found=f"top-1 is between {top1[0]:.2%} and {top1[1]:.2%}",
        limit=f"{floor:.2%}, the expected {expected:.2%} less the margin",
    )


def against_baseline(change: Interval, margin: float, projection: Projection | None = None) -> Judgement:
    return _explained(
        change,
        -margin,
        projection,
        found=f"top-1 changed by between {100 * change[0]:+.2f} and {100 * change[1]:+.2f} points",
        limit=f"the margin of {-100 * margin:g}",
    )


def _explained(interval: Interval, floor: float, projection: Projection | None, found: str, limit: str) -> Judgement:
    verdict = against_floor(interval, floor)
    if verdict == "pass":
        return Judgement(verdict, f"{found}, above {limit}")
    if verdict == "fail":
        return Judgement(verdict, f"{found}, below {limit}")
    remedy = "too few samples to decide"
    if projection:
        remedy = what_would_settle(lambda size: against_floor(projection.interval_at(size), floor), projection.samples)
    return Judgement(verdict, f"{found}, on both sides of {limit}: {remedy}")
