"""The rules by which an accuracy passes."""

from dataclasses import dataclass
from typing import Literal

from checkpoints.errors import ZooError
from zoo.evaluation.statistics import Interval

Verdict = Literal["pass", "fail", "inconclusive", "measured"]
DEFAULT_MARGIN = 0.01
DEFAULT_MAX_SKIPPED = 0.01
MLPERF_SHARE = 0.99


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str


def combine(judgements: list[Judgement]) -> Judgement:
    """The worst verdict, with the reasons for it."""
    order = ("fail", "inconclusive", "pass", "measured")
    worst = min((judgement.verdict for judgement in judgements), key=order.index)
    return Judgement(worst, "; ".join(j.reason for j in judgements if j.verdict == worst))


def check_fraction(name: str, value: float | None) -> None:
    if value is not None and not 0 <= value <= 1:
        hint = f": for {value:g}% write {value / 100:g}" if 1 < value <= 100 else ""
        raise ZooError(f"{name} is a fraction from 0 to 1, not {value:g}{hint}")


def against_published(correct: int, listed: int, published: float) -> Judgement:
    """MLPerf's rule. The split is the whole population, so there is no sampling error to allow for."""
    top1, floor = correct / listed, MLPERF_SHARE * published
    passed = top1 >= floor
    return Judgement(
        "pass" if passed else "fail",
        f"top-1 {top1:.3%} on the published split {'reaches' if passed else 'is below'} {floor:.3%}, "
        f"which is 99% of the published {published:.3%}",
    )


def against_expected(interval: Interval, expected: float, margin: float) -> Judgement:
    span = f"top-1 is between {interval[0]:.2%} and {interval[1]:.2%}"
    floor = f"{expected - margin:.2%}, the expected {expected:.2%} less the margin"
    return _against_floor(interval, expected - margin, span, floor)


def against_baseline(interval: Interval, margin: float) -> Judgement:
    span = f"top-1 changed by between {100 * interval[0]:+.2f} and {100 * interval[1]:+.2f} points"
    return _against_floor(interval, -margin, span, f"the margin of {-100 * margin:g}")


def _against_floor(interval: Interval, floor: float, span: str, floor_text: str) -> Judgement:
    if interval[0] >= floor:
        return Judgement("pass", f"{span}, above {floor_text}")
    if interval[1] < floor:
        return Judgement("fail", f"{span}, below {floor_text}")
    return Judgement("inconclusive", f"{span}, on both sides of {floor_text}: too few samples to decide")
