"""A card's known answer: what the original implementation gives for one seeded input."""

import os

import numpy as np

from checkpoints.card import Card, KnownAnswer
from checkpoints.checkpoint import Array
from zoo.runtime.runners import Runner

TOLERANCE = 1e-4


def forbid_tf32() -> None:
    """A GPU's TF32 is too coarse for a known answer. Call this before Paddle is imported or a worker starts."""
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")


def noise(card: Card, seed: int, count: int = 1) -> Array:
    return np.random.RandomState(seed).standard_normal((count, *card.recipe.shape)).astype(np.float32)


def known_answer_error(card: Card, answer: KnownAnswer, runner: Runner) -> float:
    """The largest distance of a logit from the known one."""
    logits = runner(noise(card, answer.seed))[0]
    return float(np.abs(logits[list(answer.indices)] - np.array(answer.logits)).max())


def agreement_tolerance(logits: Array) -> float:
    """How far two float32 runs of one model may differ: rounding grows with logits beyond the usual 20."""
    return TOLERANCE * max(1.0, float(np.abs(logits).max()) / 20)
