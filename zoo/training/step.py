"""One step of training: what the graph modes have in common, and the eager one."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array, Tensors
from checkpoints.weights import Weights
from serving.devices import Device
from serving.paddle_import import import_paddle
from zoo.models.loading import build
from zoo.runtime.cluster import Cluster
from zoo.runtime.modes import dynamic_graph
from zoo.training.objective import momentum, parameter_settings, smoothed_loss
from zoo.training.recipe import TrainingRecipe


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


def dropout_mask(recipe: TrainingRecipe, shape: tuple[int, int], number: int, rank: int) -> Array:
    """Drawn by NumPy from the step's number, so it is the same in every mode and version, and after a resume."""
    rate, random = recipe.dropout or 0.0, np.random.default_rng((recipe.seed, number, rank, 2))
    return np.asarray((random.random(shape, np.float32) >= rate) / np.float32(1 - rate), np.float32)


class EagerStep:
    def __init__(self, card: Card, start: Snapshot, recipe: TrainingRecipe, device: Device, cluster: Cluster) -> None:
        paddle = self._paddle = import_paddle()
        self._recipe, self._device, self._rank, self._frames = recipe, device, cluster.rank, card.recipe.frames or 1
        self._start = start
        with dynamic_graph():
            self._model = build(card, start.weights, device, partial(parameter_settings, recipe), recipe.layout)
            self._model.train()
            self._model.freeze_norm = bool(recipe.freeze_norm)
            self._forward = paddle.DataParallel(self._model) if cluster.size > 1 else self._model
            self._trained = {name: p for name, p in self._model.tensors.items() if not p.stop_gradient}
            self._optimizer, self._schedule = momentum(recipe, list(self._trained.values()))
            self._scaler = paddle.amp.GradScaler(recipe.amp, start.loss_scale)
            if self._scaler.is_enable():
                self._scaler.load_state_dict(self._scaler.state_dict() | {"incr_count": start.good_steps})
            if start.velocities:
                state = {self._velocity(name): paddle.to_tensor(value) for name, value in start.velocities.items()}
                self._optimizer.set_state_dict(state | {"LR_Scheduler": self._schedule.state_dict()})

    def _velocity(self, name: str) -> str:
        return f"{self._trained[name].name}_velocity_0"

    def __call__(self, number: int, inputs: Any, labels: Array) -> tuple[float, Array]:
        paddle, recipe, keep = self._paddle, self._recipe, None
        with dynamic_graph(), paddle.utils.unique_name.guard():  # the guard keeps the velocities' names at _0
            self._schedule.step(number)
            if recipe.dropout:
                shape = len(labels) * self._frames, self._model.topology.features
                keep = paddle.to_tensor(dropout_mask(recipe, shape, number, self._rank))
            if not self._device.is_cpu and inputs.place.is_cpu_place():
                inputs = inputs.to(self._device.paddle_name)
            with paddle.amp.auto_cast(recipe.amp):
                logits = self._forward(inputs, keep)
            loss = smoothed_loss(logits, paddle.to_tensor(labels), recipe.label_smoothing)
            self._scaler.scale(loss).backward()
            self._scaler.step(self._optimizer)
            self._scaler.update()
            self._optimizer.clear_grad(set_to_zero=False)
            self._device.synchronize()
            return float(loss), logits.numpy()

    def snapshot(self) -> Snapshot:
        with dynamic_graph():
            state, scaler = self._optimizer.state_dict(), self._scaler.state_dict()
            velocities = {name: state[key].numpy() for name in self._trained if (key := self._velocity(name)) in state}
            scale = float(np.ravel(scaler.get("scale", self._start.loss_scale))[0])
            return Snapshot(
                self._model.snapshot(), velocities or self._start.velocities, scale, scaler.get("incr_count", 0)
            )
