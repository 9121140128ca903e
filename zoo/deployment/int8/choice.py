"""Which layers run in INT8, and how their ranges are chosen. Each choice is made by a measured error."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from zoo.deployment.int8.layers import Layer

TOLERANCE = 0.1
"""Of the outputs' standard deviation."""
_SHARE_FOR_ONE_LAYER = 0.25
"""Ranking takes a run for each layer, nearly all in float32, so it gets only a part of the samples."""


class Trial(Protocol):
    def __call__(self, in_int8: Sequence[Layer], method: str, share: float = 1) -> float:
        """The error with these layers in INT8, on that share of the samples."""


@dataclass(frozen=True)
class Choice:
    in_int8: list[Layer]
    in_float: list[Layer]
    """The most sensitive first."""
    method: str
    error: float


def choose(work: Mapping[Layer, float], methods: Sequence[str], trial: Trial) -> Choice:
    """Leave as few layers in float32 as bring the error within the tolerance, first those that cost least for it."""

    def with_best_method(in_int8: list[Layer], in_float: list[Layer]) -> Choice:
        choices = [Choice(in_int8, in_float, method, trial(in_int8, method)) for method in methods]
        return min(choices, key=lambda choice: choice.error)

    whole = with_best_method(list(work), [])
    if whole.error <= TOLERANCE:
        return whole
    # The layers' errors are nearly independent, so their squares add up.
    harm = {layer: trial([layer], whole.method, _SHARE_FOR_ONE_LAYER) ** 2 / work[layer] for layer in work}
    ranked = sorted(work, key=harm.__getitem__, reverse=True)
    kept = bisect_left(range(len(ranked)), True, lo=1, key=lambda n: trial(ranked[n:], whole.method) <= TOLERANCE)
    return with_best_method(ranked[kept:], ranked[:kept])
