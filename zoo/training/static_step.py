"""One step of training as a static program, legacy or PIR."""

from typing import Any

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from serving.devices import Device
from serving.paddle_import import import_paddle
from serving.programs import reads_pir
from zoo.core.cluster import Cluster
from zoo.core.modes import static_graph, static_mode
from zoo.models.sources import layer_source_of
from zoo.training.objective import make_optimizer, smoothed_loss, velocity_name
from zoo.training.recipe import TrainingRecipe
from zoo.training.step import Snapshot, build_for_training, dropout_mask, trainable_parameters

# The variables in which paddle.static.amp keeps its state.
_LOSS_SCALE = "loss_scaling_0"
_GOOD_STEPS = "num_good_steps_0"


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
        self._paddle = import_paddle()
        self._card = card
        self._source = layer_source_of(card)
        self._start = start
        self._recipe = recipe
        self._device = device
        self._cluster = cluster
        self._batch_size = recipe.batch_size or 1
        self._scope = self._paddle.static.Scope()
        self._executor = self._paddle.static.Executor(device.place())

        main = self._paddle.static.Program()
        startup = self._paddle.static.Program()
        with (
            self._source.in_a_static_graph(),
            static_graph(self._scope, main, startup),
            self._paddle.utils.unique_name.guard(),
        ):
            self._model = build_for_training(card, start.weights, recipe, device)
            self._mask_shape = self._model.mask_shape(self._batch_size) if recipe.dropout else None
            parameters = trainable_parameters(self._model)
            self._fetches = self._add_step(list(parameters.values()))
        self._velocity_names = {name: velocity_name(parameter.name) for name, parameter in parameters.items()}
        self._main = _compiled(main)
        self._update = self._update_program(startup) if cluster.size > 1 else None
        with static_graph(self._scope, main, startup):
            self._executor.run(startup)
        self._restore_optimizer()

    def _add_step(self, parameters: list[Any]) -> list[Any]:
        """Add the step to the current program. Returns what to fetch: the loss, the logits and any gradients."""
        static = self._paddle.static
        inputs = static.data("inputs", [self._batch_size, *self._card.recipe.shape], "float32")
        labels = static.data("labels", [self._batch_size], "int64")
        keep = static.data("keep", list(self._mask_shape), "float32") if self._mask_shape else None
        logits = self._model(inputs, keep)
        loss = smoothed_loss(logits, labels, self._recipe.label_smoothing)
        if self._cluster.size > 1:
            return [loss, logits, *static.gradients([loss], parameters)]
        optimizer, self._schedule = make_optimizer(self._recipe, parameters)
        if self._recipe.amp:
            optimizer = static.amp.decorate(
                optimizer, init_loss_scaling=self._start.loss_scale, use_dynamic_loss_scaling=True
            )
        optimizer.minimize(loss)
        return [loss, logits]

    def _update_program(self, startup: Any) -> Any:
        """A program that applies the gradients that it is fed. Its parameters are the main one's, by their names."""
        static = self._paddle.static
        program = static.Program()
        with static_graph(self._scope, program, startup), self._paddle.utils.unique_name.guard():
            model = build_for_training(self._card, self._start.weights, self._recipe, self._device)
            parameters = list(trainable_parameters(model).values())
            optimizer, self._schedule = make_optimizer(self._recipe, parameters)
            gradients = [
                static.data(_gradient_name(place), list(parameter.shape), "float32")
                for place, parameter in enumerate(parameters)
            ]
            optimizer.apply_gradients(list(zip(parameters, gradients, strict=True)))
        return program

    def _restore_optimizer(self) -> None:
        place = self._device.place()
        for name, velocity in self._start.velocities.items():
            self._tensor(self._velocity_names[name]).set(velocity, place)
        if self._recipe.amp:
            self._tensor(_GOOD_STEPS).set(np.array([self._start.good_steps], np.int32), place)

    def __call__(self, number: int, inputs: Any, labels: Array) -> tuple[float, Array]:
        feed = {"inputs": inputs.value().get_tensor(), "labels": labels}
        if self._mask_shape:
            feed["keep"] = dropout_mask(self._recipe, self._mask_shape, number, self._cluster.rank)
        self._schedule.step(number)
        loss, logits, *gradients = self._run(self._main, feed, self._fetches)
        if self._update is not None:
            means = self._cluster.mean(gradients)
            self._run(self._update, {_gradient_name(place): mean for place, mean in enumerate(means)}, fetches=[])
        self._device.synchronize()
        return float(loss), logits

    def snapshot(self) -> Snapshot:
        weights = self._model.snapshot()
        velocities = {name: np.array(self._tensor(variable)) for name, variable in self._velocity_names.items()}
        if not self._recipe.amp:
            return Snapshot(weights, velocities)
        loss_scale = np.array(self._tensor(_LOSS_SCALE)).item()
        good_steps = np.array(self._tensor(_GOOD_STEPS)).item()
        return Snapshot(weights, velocities, loss_scale, good_steps)

    def _run(self, program: Any, feed: dict[str, Any], fetches: list[Any]) -> list[Array]:
        with self._source.in_a_static_graph(), static_graph(self._scope, self._paddle.static.Program()):
            return list(self._executor.run(program, feed, fetches))

    def _tensor(self, variable: str) -> Any:
        return self._scope.find_var(variable).get_tensor()


def _gradient_name(place: int) -> str:
    return f"gradient_{place}"


def _compiled(program: Any) -> Any:
    """With such strategies as this Paddle has: 3.0 dropped ExecutionStrategy, and CompiledProgram takes no PIR."""
    static = import_paddle().static
    can_compile = hasattr(static, "CompiledProgram") and hasattr(static, "BuildStrategy")
    if static_mode() == "pir" or not can_compile:
        return program
    strategy = static.BuildStrategy()
    if hasattr(strategy, "enable_inplace"):
        strategy.enable_inplace = True
    return static.CompiledProgram(program, strategy)
