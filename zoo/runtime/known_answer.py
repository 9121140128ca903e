"""A card's known answer: what the original implementation gives for one seeded input."""

import numpy as np

from checkpoints.card import Card, KnownAnswer
from checkpoints.checkpoint import Array
from zoo.core.agreement import Agreement, agreement
from zoo.runtime.runners import Runner


def noise(card: Card, seed: int, count: int = 1) -> Array:
    """A seeded batch in the shape that the card's model takes."""
    return np.random.RandomState(seed).standard_normal((count, *card.recipe.shape)).astype(np.float32)


def probe_input(card: Card) -> Array:
    """The one input on which outputs are compared: that of the card's known answer, if it has one."""
    return noise(card, card.known_answer.seed if card.known_answer else 0)


def known_answer_agreement(answer: KnownAnswer, logits: Array) -> Agreement:
    """`logits` are what a model gave for the card's `probe_input`."""
    return agreement("known answer", logits[0, list(answer.indices)], answer.logits)


def known_answer_error(card: Card, answer: KnownAnswer, runner: Runner) -> float:
    """The largest distance of a logit from the known one."""
    return known_answer_agreement(answer, runner(noise(card, answer.seed))).difference
