"""GraphNet's tolerance levels, and its scores S(t) and ES(t)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from checkpoints.checkpoint import Array

LEVELS = range(-10, 6)
PENALTY = 0.1
_EXPONENTS = {"float16": (0.6, 1), "bfloat16": (0.3592, 1), "float32": (1.1772, 1), "float64": (1.4, 1.4)}
# The t from which each kind of failure is forgiven: by default, and in the extended reading.
_FORGIVEN = {
    "accuracy": (1, 1),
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
    status: str
    level: int | None = None
    """The strictest t passed."""
    speedup: float | None = None

    def passes(self, t: int) -> bool:
        return self.level is not None and self.level <= t


def tolerance(dtype: str, t: int) -> tuple[float, float]:
    """rtol and atol, to three digits. Types that are not floating-point must be equal."""
    rtol, atol = (
        (float(f"{10 ** (exponent * t):.2e}") for exponent in _EXPONENTS[dtype]) if dtype in _EXPONENTS else (0, 0)
    )
    return rtol, atol


def strictest_level(found: Sequence[Array], expected: Sequence[Array]) -> int | None:
    pairs = [(a.astype(np.float64), b.astype(np.float64), b.dtype.name) for a, b in zip(found, expected, strict=True)]
    return next((t for t in LEVELS if all(np.allclose(a, b, *tolerance(dtype, t)) for a, b, dtype in pairs)), None)


def score(outcomes: Sequence[Outcome], t: int, slowdown_exponent: float = 0) -> float:
    """S(t): the geometric mean of the speed-ups, in which a sample that is wrong at t counts 0.1."""
    return _mean([_reward(o, slowdown_exponent) if o.passes(t) else PENALTY for o in outcomes])


def error_aware_score(
    outcomes: Sequence[Outcome], t: int, slowdown_exponent: float = 0, extended: bool = False
) -> float:
    """ES(t). From t = 1 on it forgives failures kind by kind, so there it flatters."""
    if t < 1:
        return score(outcomes, t, slowdown_exponent)
    forgiven = [t >= _FORGIVEN.get(o.status, _FORGIVEN["accuracy"])[extended] for o in outcomes]
    return _mean(
        [
            _reward(o, slowdown_exponent) if o.passes(1) else 1 if f else PENALTY
            for o, f in zip(outcomes, forgiven, strict=True)
        ]
    )


def _reward(outcome: Outcome, exponent: float) -> float:
    speedup = outcome.speedup or 1.0
    return speedup if speedup >= 1 else float(speedup ** (1 + exponent))


def _mean(values: list[float]) -> float:
    return math.exp(sum(map(math.log, values)) / len(values))
