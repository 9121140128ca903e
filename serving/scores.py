"""A classifier's one output as both logits and probabilities, so that its program needs no rewriting."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from checkpoints.checkpoint import Array, Spec

INPUT = "input"
LOGITS = "logits"
PROBABILITIES = "probabilities"
LEAST_PROBABILITY = 1e-30
"""Smaller ones are raised to it before their logarithm is taken, since engines differ in what they flush to zero."""
_SUM_TOLERANCE = 1e-3

Kind = Literal["logits", "probabilities"]


@dataclass(frozen=True)
class Scores:
    output: int
    """Their place among the program's outputs."""
    kind: Kind

    def specs(self, outputs: tuple[Spec, ...]) -> tuple[Spec, ...]:
        rows, *rest = outputs[self.output].shape
        classes = -1 if min(rest, default=-1) < 0 else math.prod(rest)
        return Spec(LOGITS, (rows, classes), "float32"), Spec(PROBABILITIES, (rows, classes), "float32")

    def both(self, outputs: list[Array]) -> list[Array]:
        """The logits and the probabilities. Logarithms of probabilities are logits, since softmax undoes them."""
        scores = outputs[self.output].astype(np.float32, copy=False)
        scores = scores.reshape(len(scores), -1)
        if self.kind == "probabilities":
            return [np.log(np.maximum(scores, np.float32(LEAST_PROBABILITY))), scores]
        with np.errstate(invalid="ignore"):
            return [scores, softmax(scores)]


def kind_of(scores: Array) -> Kind:
    """From a few rows that a model gave. Logits are not all positive with a sum of 1 by chance."""
    sum_to_one = np.abs(scores.sum(axis=1, dtype=np.float64) - 1).max() < _SUM_TOLERANCE
    return "probabilities" if sum_to_one and scores.min() >= 0 else "logits"


def softmax(logits: Array) -> Array:
    raised = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(raised / raised.sum(axis=1, keepdims=True))
