"""One step of training: what the graph modes have in common."""

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array, Tensors
from checkpoints.weights import Weights
from serving.devices import Device
from zoo.models.loading import build
from zoo.training.objective import parameter_settings
from zoo.training.recipe import TrainingRecipe

if TYPE_CHECKING:
    from zoo.models.resnet import ResNet


@dataclass(frozen=True)
class Snapshot:
    """All that a step changes. It is the same in every mode, so a run may resume in another."""

    weights: Weights
    velocities: Tensors = field(default_factory=dict)
    """By fluid name."""
    loss_scale: float = 2.0**15
    good_steps: int = 0
    """Since the loss scale last changed."""


class Step(Protocol):
    def __call__(self, number: int, inputs: Any, labels: Array) -> tuple[float, Array]:
        """Update the model from one batch. Returns the loss and the logits from before the update."""

    def snapshot(self) -> Snapshot: ...


def build_for_training(card: Card, weights: Weights, recipe: TrainingRecipe, device: Device) -> "ResNet":
    """The model in training mode, with the recipe's settings on its parameters."""
    model = build(card, weights, device, partial(parameter_settings, recipe), recipe.layout)
    model.train()
    model.freeze_norm = bool(recipe.freeze_norm)
    return model


def trainable_parameters(model: "ResNet") -> dict[str, Any]:
    """By fluid name."""
    return {name: parameter for name, parameter in model.tensors.items() if not parameter.stop_gradient}


def dropout_mask(recipe: TrainingRecipe, shape: tuple[int, int], number: int, rank: int) -> Array:
    """Drawn by NumPy from the step's number, so it is the same in every mode and version, and after a resume."""
    rate = recipe.dropout or 0.0
    random = np.random.default_rng((recipe.seed, number, rank, 2))
    kept = random.random(shape, np.float32) >= rate
    return np.asarray(kept / np.float32(1 - rate), np.float32)
