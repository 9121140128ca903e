"""Verdicts: what a job or one of its checks concluded, and the one rule by which several become one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from checkpoints.errors import ZooError

Interval = tuple[float, float]
Verdict = Literal["fail", "no-go", "inconclusive", "pass", "go", "measured", "note"]
"""The worst come first. At run time each is plain text, which users' programs write to JSON, YAML and databases.

"go" and "no-go" are `zoo upgrade`'s words for a pass and a failure. "inconclusive" lacks the evidence to decide.
"measured" has a figure and nothing to judge it by. "note" is a finding that is worth knowing and decides nothing.
"""


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict of a whole is the worst of its parts'."""
    return min(verdicts, key=get_args(Verdict).index)


def combine(judgements: Sequence[Judgement], most_reasons: int | None = None) -> Judgement:
    """The worst verdict, with the reasons that were given for it."""
    verdict = worst(judgement.verdict for judgement in judgements)
    reasons = [judgement.reason for judgement in judgements if judgement.verdict == verdict]
    return Judgement(verdict, "; ".join(reasons[:most_reasons]))


def against_floor(interval: Interval, floor: float) -> Verdict:
    """A pass or a failure only where the whole interval lies on one side of `floor`."""
    low, high = interval
    if low >= floor:
        return "pass"
    if high < floor:
        return "fail"
    return "inconclusive"


def check_fraction(flag: str, value: float | None) -> None:
    """Refuse a limit that is no fraction, such as one written in percent."""
    if value is not None and not 0 <= value <= 1:
        hint = f": for {value:g}% write {value / 100:g}" if 1 < value <= 100 else ""
        raise ZooError(f"{flag} is a fraction from 0 to 1, not {value:g}{hint}")
