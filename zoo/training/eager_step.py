"""One step of training, operator by operator."""

from typing import Any

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array, Tensors
from serving.devices import Device
from serving.paddle_import import import_paddle
from zoo.core.cluster import Cluster
from zoo.core.modes import dynamic_graph
from zoo.training.objective import make_optimizer, smoothed_loss, velocity_name
from zoo.training.recipe import TrainingRecipe
from zoo.training.step import Snapshot, build_for_training, dropout_mask, trainable_parameters


class EagerStep:
    def __init__(self, card: Card, start: Snapshot, recipe: TrainingRecipe, device: Device, cluster: Cluster) -> None:
        self._paddle = import_paddle()
        self._start = start
        self._recipe = recipe
        self._device = device
        self._rank = cluster.rank
        with dynamic_graph():
            self._model = build_for_training(card, start.weights, recipe, device)
            self._forward = self._paddle.DataParallel(self._model) if cluster.size > 1 else self._model
            parameters = trainable_parameters(self._model)
            self._velocity_names = {name: velocity_name(parameter.name) for name, parameter in parameters.items()}
            self._optimizer, self._schedule = make_optimizer(recipe, list(parameters.values()))
            self._scaler = self._paddle.amp.GradScaler(recipe.amp, start.loss_scale)
            if self._scaler.is_enable():
                self._scaler.load_state_dict(self._scaler.state_dict() | {"incr_count": start.good_steps})
            if start.velocities:
                self._restore_velocities(start.velocities)

    def _restore_velocities(self, velocities: Tensors) -> None:
        state = {self._velocity_names[name]: self._paddle.to_tensor(value) for name, value in velocities.items()}
        state["LR_Scheduler"] = self._schedule.state_dict()
        self._optimizer.set_state_dict(state)

    def __call__(self, number: int, inputs: Any, labels: Array) -> tuple[float, Array]:
        paddle = self._paddle
        with dynamic_graph(), paddle.utils.unique_name.guard():  # the guard keeps the velocities' names at _0
            self._schedule.step(number)
            # A layer's own dropout draws from Paddle's generator, and must repeat itself in a resumed run.
            paddle.seed(int(np.random.default_rng((self._recipe.seed, number, self._rank, 3)).integers(2**31)))
            keep = None
            shape = self._model.mask_shape(len(labels))
            if self._recipe.dropout and shape:
                keep = paddle.to_tensor(dropout_mask(self._recipe, shape, number, self._rank))
            if not self._device.is_cpu and inputs.place.is_cpu_place():
                inputs = inputs.to(self._device.paddle_name)
            with paddle.amp.auto_cast(self._recipe.amp):
                logits = self._forward(inputs, keep)
            loss = smoothed_loss(logits, paddle.to_tensor(labels), self._recipe.label_smoothing)
            self._scaler.scale(loss).backward()
            self._scaler.step(self._optimizer)
            self._scaler.update()
            self._optimizer.clear_grad(set_to_zero=False)
            self._device.synchronize()
            return float(loss), logits.numpy()

    def snapshot(self) -> Snapshot:
        with dynamic_graph():
            optimizer = self._optimizer.state_dict()
            velocities = {
                name: optimizer[key].numpy() for name, key in self._velocity_names.items() if key in optimizer
            }
            scaler = self._scaler.state_dict()  # empty without mixed precision
            loss_scale = scaler.get("scale", self._start.loss_scale)
            return Snapshot(
                weights=self._model.snapshot(),
                velocities=velocities or self._start.velocities,  # the optimizer makes its own at the first update
                loss_scale=float(np.ravel(loss_scale)[0]),
                good_steps=scaler.get("incr_count", 0),
            )
