"""Verdicts: what a job or one of its checks concluded, and the one rule by which several become one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum

from checkpoints.errors import ZooError

Interval = tuple[float, float]


class Verdict(str, Enum):
    """Each equals its own text, so `result.verdict == "pass"` holds and JSON gets the text. The worst come first."""

    FAIL = "fail"
    NO_GO = "no-go"
    """`zoo upgrade`'s word for a failure."""
    INCONCLUSIVE = "inconclusive"
    """There is too little evidence to decide."""
    PASS = "pass"
    GO = "go"
    """`zoo upgrade`'s word for a pass."""
    MEASURED = "measured"
    """A figure was taken, and there was nothing to judge it by."""
    NOTE = "note"
    """A finding that is worth knowing and decides nothing."""

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """The verdict of a whole is the worst of its parts'."""
    return min(verdicts, key=list(Verdict).index)


def combine(judgements: Sequence[Judgement], most_reasons: int | None = None) -> Judgement:
    """The worst verdict, with the reasons that were given for it."""
    verdict = worst(judgement.verdict for judgement in judgements)
    reasons = [judgement.reason for judgement in judgements if judgement.verdict is verdict]
    return Judgement(verdict, "; ".join(reasons[:most_reasons]))


def against_floor(interval: Interval, floor: float) -> Verdict:
    """A pass or a failure only where the whole interval lies on one side of `floor`."""
    low, high = interval
    if low >= floor:
        return Verdict.PASS
    if high < floor:
        return Verdict.FAIL
    return Verdict.INCONCLUSIVE


def check_fraction(flag: str, value: float | None) -> None:
    """Refuse a limit that is no fraction, such as one written in percent."""
    if value is not None and not 0 <= value <= 1:
        hint = f": for {value:g}% write {value / 100:g}" if 1 < value <= 100 else ""
        raise ZooError(f"{flag} is a fraction from 0 to 1, not {value:g}{hint}")
