"""GraphNet's tolerance levels, and its scores S(t) and ES(t)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from checkpoints.checkpoint import Array

Status = Literal[
    "passed",
    "mismatch",
    "shape_mismatch",
    "type_mismatch",
    "not_finite",
    "runtime_fail",
    "compile_fail",
    "eager_fail",
    "too_small",
]

LEVELS = range(-10, 6)
PENALTY = 0.1
# At level t, rtol and atol are 10 ** (exponent * t), each with its own exponent.
_EXPONENTS = {"float16": (0.6, 1), "bfloat16": (0.3592, 1), "float32": (1.1772, 1), "float64": (1.4, 1.4)}
# The t from which each kind of failure is forgiven: by default, and in the extended reading.
_FORGIVEN: dict[Status, tuple[float, float]] = {
    "passed": (1, 1),  # only at a --level above 1
    "mismatch": (1, 1),
    "shape_mismatch": (3, 2),
    "type_mismatch": (3, 2),
    "not_finite": (3, 2),
    "runtime_fail": (3, 3),
    "compile_fail": (3, 4),
    "eager_fail": (3, math.inf),
    "too_small": (3, math.inf),
}


@dataclass(frozen=True)
class Outcome:
    """As much of a sample's result as the scores need."""

    status: Status
    level: int | None = None
    """The strictest t passed."""
    speedup: float | None = None
    """How many times as fast as the reference it is. None without a level."""

    def passes(self, t: int) -> bool:
        return self.level is not None and self.level <= t


@dataclass(frozen=True)
class Level:
    """How a batch fares at one tolerance level."""

    t: int
    pass_rate: float
    """The share of the samples that are right at t."""
    s: float
    """The score S(t)."""
    es: float
    """The error-aware score ES(t)."""


def tolerance(dtype: str, t: int) -> tuple[float, float]:
    """rtol and atol, to three digits. Types that are not floating-point must be equal."""
    if dtype not in _EXPONENTS:
        return 0, 0
    relative, absolute = _EXPONENTS[dtype]
    return _three_digits(10 ** (relative * t)), _three_digits(10 ** (absolute * t))


def _three_digits(value: float) -> float:
    return float(f"{value:.2e}")


def strictest_level(actual: Sequence[Array], expected: Sequence[Array]) -> int | None:
    """The lowest t at which every output is within its type's tolerance. None if there is none."""
    pairs = [
        (ours.astype(np.float64), theirs.astype(np.float64), theirs.dtype.name)
        for ours, theirs in zip(actual, expected, strict=True)
    ]
    for t in LEVELS:
        if all(np.allclose(ours, theirs, *tolerance(dtype, t)) for ours, theirs, dtype in pairs):
            return t
    return None


def score_levels(outcomes: Sequence[Outcome]) -> list[Level]:
    """The pass rate and both scores at each level but the loosest."""
    return [
        Level(
            t=t,
            pass_rate=sum(outcome.passes(t) for outcome in outcomes) / len(outcomes),
            s=score(outcomes, t),
            es=error_aware_score(outcomes, t),
        )
        for t in LEVELS[:-1]
    ]


def score(outcomes: Sequence[Outcome], t: int, slowdown_exponent: float = 0) -> float:
    """S(t): the geometric mean of the speed-ups, in which a sample that is wrong at t counts 0.1."""
    rewards = [_reward(outcome, slowdown_exponent) if outcome.passes(t) else PENALTY for outcome in outcomes]
    return _geometric_mean(rewards)


def error_aware_score(
    outcomes: Sequence[Outcome], t: int, slowdown_exponent: float = 0, extended: bool = False
) -> float:
    """ES(t). From t = 1 on it forgives failures kind by kind, so there it flatters."""
    if t < 1:
        return score(outcomes, t, slowdown_exponent)
    rewards = []
    for outcome in outcomes:
        if outcome.passes(1):
            rewards.append(_reward(outcome, slowdown_exponent))
        elif t >= _forgiven_from(outcome.status, extended):
            rewards.append(1.0)
        else:
            rewards.append(PENALTY)
    return _geometric_mean(rewards)


def _forgiven_from(status: Status, extended: bool) -> float:
    by_default, when_extended = _FORGIVEN[status]
    return when_extended if extended else by_default


def _reward(outcome: Outcome, slowdown_exponent: float) -> float:
    speedup = outcome.speedup or 1.0
    return speedup if speedup >= 1 else float(speedup ** (1 + slowdown_exponent))


def _geometric_mean(values: list[float]) -> float:
    return math.exp(sum(map(math.log, values)) / len(values))
