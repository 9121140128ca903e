"""One step of training: what the graph modes have in common."""

import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array, Tensors
from checkpoints.weights import Weights
from serving.devices import Device
from zoo.models.sources import layer_source_of
from zoo.training.objective import set_up_parameter
from zoo.training.recipe import TrainingRecipe

if TYPE_CHECKING:
    from zoo.models.classifier import Classifier


@dataclass(frozen=True)
class Snapshot:
    """All that a step changes. It is the same in every mode, so a run may resume in another."""

    weights: Weights
    velocities: Tensors = field(default_factory=dict)
    """By canonical name."""
    loss_scale: float = 2.0**15
    good_steps: int = 0
    """Since the loss scale last changed."""


class Step(Protocol):
    def __call__(self, number: int, inputs: Any, labels: Array) -> tuple[float, Array]:
        """Update the model from one batch. Returns the loss and the logits from before the update."""

    def snapshot(self) -> Snapshot: ...


def build_for_training(card: Card, weights: Weights, recipe: TrainingRecipe, device: Device) -> "Classifier":
    """The model in training mode, with the recipe's settings on its parameters."""
    source = layer_source_of(card)
    model = source.layer(weights, device, recipe.layout)
    for parameter in model.parameters():
        if not getattr(parameter, "trainable", True):  # in a static graph, setting the one does not set the other
            parameter.stop_gradient = True
    slots = source.blueprint.holding(weights.tensors).slots
    for name, parameter in trainable_parameters(model).items():
        set_up_parameter(parameter, name, slots[name], recipe)
    warnings.filterwarnings("ignore", "When training, we now always track")  # BatchNorm2D says so whatever it does
    model.train()
    model.freeze_norm = bool(recipe.freeze_norm)
    return model


def trainable_parameters(model: "Classifier") -> dict[str, Any]:
    """By canonical name. One that two sublayers share comes once."""
    first_names = {id(parameter): name for name, parameter in reversed(model.tensors.items())}
    return {
        name: parameter
        for name, parameter in model.tensors.items()
        if not parameter.stop_gradient and first_names[id(parameter)] == name
    }


def dropout_mask(recipe: TrainingRecipe, shape: tuple[int, int], number: int, rank: int) -> Array:
    """Drawn by NumPy from the step's number, so it is the same in every mode and version, and after a resume."""
    rate = recipe.dropout or 0.0
    random = np.random.default_rng((recipe.seed, number, rank, 2))
    kept = random.random(shape, np.float32) >= rate
    return np.asarray(kept / np.float32(1 - rate), np.float32)
