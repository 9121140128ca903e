"""Runners: a classifier on an engine. A batch of prepared samples in, logits out, whichever way the model is run."""

import logging
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array, shape_fits
from checkpoints.errors import ZooError
from checkpoints.weights import Weights
from serving.client import Client, is_url
from serving.devices import Device, core_count
from serving.paddle_import import import_paddle
from serving.scores import INPUT, LOGITS, Scores, kind_of
from zoo.core.modes import dynamic_graph, start_paddle, static_graph, use_threads
from zoo.data.batches import to_numpy
from zoo.data.handover import as_model_input
from zoo.models.sources import LayerSource, layer_source_of, source_of
from zoo.runtime.engines import (
    Engine,
    eager_engine,
    explaining_failures,
    exported_engine,
    guarded_engine,
    predictor_options,
    written_engine,
)
from zoo.runtime.lowering import Lowering
from zoo.runtime.served_classes import check_served_classes

LOCAL_RUNNERS = ("inference", "eager", "legacy", "pir")
DEFAULT_RUNNER = "inference"
_LOGGER = logging.getLogger(__name__)


class Runner(ABC):
    engine: Engine
    notes: Sequence[str] = ()
    """What a result should say of how it has run so far."""

    def __call__(self, batch: Any) -> Array:
        """The logits of a batch of prepared samples: an array, or DALI's batch."""
        return self.engine(to_numpy(batch))[0]

    @abstractmethod
    def layers(self, batch: Array) -> dict[str, Array]:
        """The output of each layer that can be seen, in order. The last are the logits."""


class LocalRunner(Runner):
    """Paddle in this process. It reads DALI's batch where it lies, so a model that works in place may change it."""

    _device: Device

    def __call__(self, batch: Any) -> Array:
        return self.engine(as_model_input(batch, self._device))[0]


def prepare_runner(name: str) -> None:
    """Refuse an unknown runner, and start Paddle in the mode that a local one needs."""
    if name in LOCAL_RUNNERS:
        start_paddle(name)
    elif not is_url(name):
        raise ZooError(f"unknown runner {name!r}: choose {', '.join(LOCAL_RUNNERS)}, http://... or grpc://...")


@contextmanager
def open_runner(
    name: str,
    card: Card,
    weights: Weights | None,
    device: Device,
    threads: int | None = None,
    guarded: bool = True,
    lowering: Lowering | None = None,
) -> Iterator[Runner]:
    """A runner by its name. One that is a URL needs no weights: the server has its own.

    Unless it is `guarded`, the predictor keeps to oneDNN whatever that does. Only it takes a `lowering`.
    """
    prepare_runner(name)
    if is_url(name):
        with closing(Client(name, card.name)) as client:
            yield RemoteRunner(client, card)
        return
    if weights is None:
        raise ValueError(f"the {name} runner needs weights")
    if name == "inference":
        yield InferenceRunner(card, weights, device, threads, guarded, lowering)
        return
    source = layer_source_of(card, f"run with --runner {name}")
    use_threads(device, threads or core_count())
    if name == "eager":
        yield EagerRunner(source, weights, device)
    else:
        yield StaticRunner(source, weights, device)


class EagerRunner(LocalRunner):
    """The Paddle layer itself."""

    def __init__(self, source: LayerSource, weights: Weights, device: Device) -> None:
        self._device = device
        with dynamic_graph():
            self._model = source.layer(weights, device)
        self.engine = eager_engine(self._model, device)

    def layers(self, batch: Array) -> dict[str, Array]:
        paddle = import_paddle()
        with dynamic_graph(), paddle.no_grad():
            outputs = self._model.layers(paddle.to_tensor(batch, place=self._device.place()))
            return {name: output.numpy() for name, output in outputs}


class StaticRunner(LocalRunner):
    """Paddle's executor on a legacy or a PIR program, whichever this process builds."""

    def __init__(self, source: LayerSource, weights: Weights, device: Device) -> None:
        self._paddle = import_paddle()
        self._source = source
        self._weights = weights
        self._device = device
        self._scope = self._paddle.static.Scope()
        self._startup = self._paddle.static.Program()  # never run: it saves making one for each batch
        self._executor = self._paddle.static.Executor(device.place())
        self._programs: dict[tuple[tuple[int, ...], bool], tuple[Any, dict[str, Any]]] = {}
        self.engine = lambda *inputs: list(self._run(inputs[0], every_layer=False).values())

    def layers(self, batch: Array) -> dict[str, Array]:
        return self._run(batch, every_layer=True)

    def _run(self, batch: Any, every_layer: bool) -> dict[str, Array]:
        # A program for each batch size: PIR in Paddle 2.6 cannot infer a shift over an unknown one.
        shape = tuple(batch.shape)
        if (shape, every_layer) not in self._programs:
            self._programs[shape, every_layer] = self._build(shape, every_layer)
        program, outputs = self._programs[shape, every_layer]
        is_tensor = isinstance(batch, self._paddle.Tensor)
        fed = batch.get_tensor() if is_tensor else np.ascontiguousarray(batch)
        with self._source.in_a_static_graph(), static_graph(self._scope, program, self._startup):
            arrays = self._executor.run(program, {INPUT: fed}, list(outputs.values()))
        return dict(zip(outputs, arrays, strict=True))

    def _build(self, shape: tuple[int, ...], every_layer: bool) -> tuple[Any, dict[str, Any]]:
        program = self._paddle.static.Program()
        with self._source.in_a_static_graph(), static_graph(self._scope, program):
            model = self._source.layer(self._weights, self._device)
            x = self._paddle.static.data(INPUT, list(shape), "float32")
            return program, dict(model.layers(x)) if every_layer else {LOGITS: model(x)}


class InferenceRunner(LocalRunner):
    """Paddle Inference on a fresh export: what the Triton backend runs."""

    def __init__(
        self,
        card: Card,
        weights: Weights,
        device: Device,
        threads: int | None,
        guarded: bool,
        lowering: Lowering | None = None,
    ) -> None:
        self._card = card
        self._weights = weights
        self._device = device
        self._options = predictor_options(card, threads)
        notes: list[str] = []

        def warn(warning: str) -> None:  # not a method: a cycle would keep the predictor's memory after its use
            if warning not in notes:
                notes.append(warning)
                _LOGGER.warning("%s: %s", card.name, warning)

        self.notes = notes
        self._warn = warn
        guard = warn if guarded else None
        if lowering is None:
            self.engine = exported_engine(card, weights, device, self._options, guard)
            return

        def write(folder: Path) -> None:
            notes.extend(lowering.write(weights, device, folder))

        self.engine = written_engine(card, write, device, replace(self._options, precision=lowering.precision), guard)

    def __call__(self, batch: Any) -> Array:
        with dynamic_graph(), explaining_failures(self._card):
            return super().__call__(batch)

    def layers(self, batch: Array) -> dict[str, Array]:
        with tempfile.TemporaryDirectory(prefix="zoo-export-") as folder:
            names = source_of(self._card).write_export_of_layers(self._weights, Path(folder))
            outputs = guarded_engine(self._card, Path(folder), self._device, self._options, self._warn)(batch)
        return dict(zip(names, outputs, strict=False))


class RemoteRunner(Runner):
    """A live Triton model with one input and one output. Batches are cut to the size that it takes.

    All go to one version of the model, whose labels must be the card's classes.
    """

    def __init__(self, client: Client, card: Card) -> None:
        self.version = client.pin_version()
        config = client.config()
        max_batch_size = int(config.get("max_batch_size", 0))
        inputs = config["input"]
        outputs = [tensor for tensor in config["output"] if tensor["name"] == LOGITS] or config["output"]
        input_shapes = _sample_shapes(inputs, max_batch_size)
        output_shapes = _sample_shapes(outputs, max_batch_size)
        sample_shape = list(card.recipe.shape)
        logits_shape = [len(card.class_table)]
        if not (_fits(input_shapes, sample_shape) and _fits(output_shapes, logits_shape)):
            raise ZooError(
                f"{client.model} at {client.url} maps {input_shapes} to {output_shapes}, "
                f"and {card.name} needs {[sample_shape]} to {[logits_shape]}"
            )
        self._client = client
        self._limit = max_batch_size or 1
        self._input = inputs[0]["name"]
        self._output = outputs[0]["name"]
        blank_sample = {self._input: np.zeros((1, *sample_shape), np.float32)}
        self.notes = tuple(check_served_classes(client, config, card, blank_sample, self._output))
        self.engine = lambda *inputs: [self._ask(inputs[0])]
        if self._output != LOGITS:  # a model that was deployed by hand may end in a softmax
            trial = np.random.default_rng(0).standard_normal((2, *sample_shape), np.float32)
            scores = Scores(0, kind_of(self._ask(trial)))
            self.engine = lambda *inputs: scores.both([self._ask(inputs[0])])

    def layers(self, batch: Array) -> dict[str, Array]:
        return {LOGITS: self(batch)}

    def _ask(self, batch: Array) -> Array:
        parts = (batch[start : start + self._limit] for start in range(0, len(batch), self._limit))
        return np.concatenate([self._client.infer({self._input: part})[self._output] for part in parts])


def _sample_shapes(tensors: list[dict[str, Any]], max_batch_size: int) -> list[list[int]]:
    """Triton's `dims` hold the batch dimension only for a model that does no batching."""
    first = 0 if max_batch_size else 1
    return [[int(size) for size in tensor["dims"][first:]] for tensor in tensors]


def _fits(served: list[list[int]], wanted: list[int]) -> bool:
    return len(served) == 1 and shape_fits(wanted, served[0])
