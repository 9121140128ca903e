"""Whether a training step is right: its update must lower the loss by as much as its gradient foretells."""

import math
from dataclasses import dataclass

import numpy as np

from checkpoints.card import Card
from checkpoints.weights import Weights
from serving.devices import Device
from zoo.core.cluster import Cluster
from zoo.data.iterator import to_paddle
from zoo.runtime.known_answer import noise
from zoo.training.modes import open_step
from zoo.training.recipe import TrainingRecipe
from zoo.training.step import Snapshot

# The share of the loss that the step aims to take off: far above float32's rounding, and short of the loss's curving.
_AIM = 1e-3
_TOLERANCE = 0.25


@dataclass(frozen=True)
class Descent:
    expected: float
    """The fall of the loss to first order: the learning rate times the gradient's squared norm."""
    actual: float

    @property
    def passed(self) -> bool:
        return abs(self.actual - self.expected) < _TOLERANCE * self.expected


def measure_descent(card: Card, weights: Weights, device: Device) -> Descent:
    """One plain gradient step on a fixed batch. A gradient or an update of a wrong size or direction shows."""
    batch_size = 1 if card.recipe.is_video else 2
    inputs = to_paddle(noise(card, 0, batch_size))
    labels = np.arange(batch_size, dtype=np.int64)
    plain = TrainingRecipe(steps=10**9, warmup=0, momentum=0, weight_decay=0, dropout=0, head_rate=1, freeze_norm=False)

    # After one step without momentum, the optimizer's velocities are the gradients.
    standing_still = plain.model_copy(update={"learning_rate": 0})
    probe = open_step("eager", card, Snapshot(weights), standing_still, device, Cluster())
    loss, _ = probe(0, inputs, labels)
    gradients = probe.snapshot().velocities.values()
    squared_norm = sum(float(np.square(gradient, dtype=np.float64).sum()) for gradient in gradients)
    del probe, gradients
    if not 0 < squared_norm < math.inf:
        return Descent(expected=math.nan, actual=0)

    recipe = plain.model_copy(update={"learning_rate": _AIM * loss / squared_norm})
    step = open_step("eager", card, Snapshot(weights), recipe, device, Cluster())
    before, _ = step(0, inputs, labels)
    after, _ = step(1, inputs, labels)
    return Descent(expected=_AIM * loss, actual=before - after)
