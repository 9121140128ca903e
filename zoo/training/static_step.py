"""One step of training as a static program, legacy or PIR."""

from functools import partial
from typing import Any

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from serving.devices import Device
from serving.paddle_import import import_paddle
from serving.programs import reads_pir
from zoo.models.loading import build
from zoo.runtime.cluster import Cluster
from zoo.runtime.modes import static_graph, static_mode
from zoo.training.objective import momentum, parameter_settings, smoothed_loss
from zoo.training.recipe import TrainingRecipe
from zoo.training.step import Snapshot, dropout_mask


def require_static_training() -> None:
    if static_mode() == "pir" and not reads_pir():
        raise ZooError(
            f"Paddle {import_paddle().__version__} cannot train in pir mode, since its optimizers and gradient "
            "clipping are not implemented for PIR: use eager or legacy, or Paddle 3"
        )


class StaticStep:
    """One program for forward, backward and update. With several processes the update is a second program,
    and the gradients are averaged between the two, as a static graph has no collective that runs on Gloo."""

    def __init__(self, card: Card, start: Snapshot, recipe: TrainingRecipe, device: Device, cluster: Cluster) -> None:
        require_static_training()
        if recipe.amp and (cluster.size > 1 or static_mode() == "pir"):
            raise ZooError(
                "mixed precision needs --mode eager, or legacy on one process: elsewhere its loss scale cannot be kept"
            )
        paddle = self._paddle = import_paddle()
        self._recipe, self._cluster, self._device, self._start = recipe, cluster, device, start
        self._scope, self._executor = paddle.static.Scope(), paddle.static.Executor(device.place())
        main, startup = paddle.static.Program(), paddle.static.Program()
        make = partial(build, card, start.weights, device, partial(parameter_settings, recipe), recipe.layout)
        size = recipe.batch_size or 1
        self._mask_shape = size * (card.recipe.frames or 1), start.weights.topology.features
        with static_graph(self._scope, main, startup), paddle.utils.unique_name.guard():
            self._model = make()
            self._model.train()
            self._model.freeze_norm = bool(recipe.freeze_norm)
            inputs = paddle.static.data("inputs", [size, *card.recipe.shape], "float32")
            labels = paddle.static.data("labels", [size], "int64")
            keep = paddle.static.data("keep", list(self._mask_shape), "float32") if recipe.dropout else None
            logits = self._model(inputs, keep)
            loss = smoothed_loss(logits, labels, recipe.label_smoothing)
            self._trained = {name: p for name, p in self._model.tensors.items() if not p.stop_gradient}
            self._names = {name: start.weights.parameter_names[name] for name in self._trained}
            self._fetches = [loss, logits]
            if cluster.size > 1:
                self._fetches += paddle.static.gradients([loss], list(self._trained.values()))
            else:
                self._minimise(loss)
        self._main, self._update = _compiled(main), self._update_program(make, startup) if cluster.size > 1 else None
        with static_graph(self._scope, main, startup):
            self._executor.run(startup)
        for name, value in start.velocities.items():
            self._tensor(f"{self._names[name]}_velocity_0").set(value, device.place())
        if recipe.amp:
            self._tensor("num_good_steps_0").set(np.array([start.good_steps], np.int32), device.place())

    def _minimise(self, loss: Any) -> None:
        optimizer, self._schedule = momentum(self._recipe, list(self._trained.values()))
        if self._recipe.amp:
            optimizer = self._paddle.static.amp.decorate(
                optimizer, init_loss_scaling=self._start.loss_scale, use_dynamic_loss_scaling=True
            )
        optimizer.minimize(loss)

    def _update_program(self, make: Any, startup: Any) -> Any:
        paddle, program = self._paddle, self._paddle.static.Program()
        with static_graph(self._scope, program, startup), paddle.utils.unique_name.guard():
            tensors = make().tensors
            parameters = [tensors[name] for name in self._trained]
            optimizer, self._schedule = momentum(self._recipe, parameters)
            gradients = [
                paddle.static.data(f"gradient_{n}", list(p.shape), "float32") for n, p in enumerate(parameters)
            ]
            optimizer.apply_gradients(list(zip(parameters, gradients, strict=True)))
        return program

    def _tensor(self, name: str) -> Any:
        return self._scope.find_var(name).get_tensor()

    def __call__(self, number: int, inputs: Any, labels: Array) -> tuple[float, Array]:
        feed = {"inputs": inputs.value().get_tensor(), "labels": labels}
        if self._recipe.dropout:
            feed["keep"] = dropout_mask(self._recipe, self._mask_shape, number, self._cluster.rank)
        self._schedule.step(number)
        loss, logits, *gradients = self._run(self._main, feed, self._fetches)
        if self._update is not None:
            self._run(self._update, {f"gradient_{n}": g for n, g in enumerate(self._cluster.mean(gradients))}, [])
        self._device.synchronize()
        return float(loss), logits

    def _run(self, program: Any, feed: dict[str, Any], fetches: list[Any]) -> list[Array]:
        with static_graph(self._scope, self._paddle.static.Program()):
            return list(self._executor.run(program, feed, fetches))

    def snapshot(self) -> Snapshot:
        velocities = {name: np.array(self._tensor(f"{own}_velocity_0")) for name, own in self._names.items()}
        if not self._recipe.amp:
            return Snapshot(self._model.snapshot(), velocities)
        scale, good = (np.array(self._tensor(name)).item() for name in ("loss_scaling_0", "num_good_steps_0"))
        return Snapshot(self._model.snapshot(), velocities, scale, good)


def _compiled(program: Any) -> Any:
    """With such strategies as this Paddle has: 3.0 dropped ExecutionStrategy, and CompiledProgram takes no PIR."""
    static = import_paddle().static
    if static_mode() == "pir" or not (hasattr(static, "CompiledProgram") and hasattr(static, "BuildStrategy")):
        return program
    strategy = static.BuildStrategy()
    if hasattr(strategy, "enable_inplace"):
        strategy.enable_inplace = True
    return static.CompiledProgram(program, strategy)
