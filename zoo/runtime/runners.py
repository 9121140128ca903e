"""Runners: arrays in, logits out, whichever way the model is run."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from checkpoints.weights import Weights
from serving.client import Client, is_url
from serving.devices import Device, core_count
from serving.options import Options
from serving.paddle_import import import_paddle
from serving.predictor import Predictor
from zoo.core.modes import dynamic_graph, start_paddle, static_graph, use_threads
from zoo.models.loading import build
from zoo.runtime.program import LOGITS, save_program

LOCAL_RUNNERS = ("inference", "eager", "legacy", "pir")
DEFAULT_RUNNER = "inference"


class Runner(Protocol):
    def __call__(self, batch: Array) -> Array:
        """The logits of a batch of prepared samples."""

    def layers(self, batch: Array) -> dict[str, Array]:
        """The output of each layer that can be seen, in order; the last is the logits, "fc"."""


def prepare_runner(name: str) -> None:
    """Refuse an unknown runner, and start Paddle in the mode that a local one needs."""
    if name in LOCAL_RUNNERS:
        start_paddle(name)
    elif not is_url(name):
        raise ZooError(f"unknown runner {name!r}: choose {', '.join(LOCAL_RUNNERS)}, http://... or grpc://...")


@contextmanager
def open_runner(
    name: str, card: Card, weights: Weights | None, device: Device, threads: int | None = None
) -> Iterator[Runner]:
    """A runner by its name. One that is a URL needs no weights: the server has its own."""
    prepare_runner(name)
    if is_url(name):
        with closing(Client(name, card.name)) as client:
            yield RemoteRunner(client, card)
        return
    if weights is None:
        raise ValueError(f"the {name} runner needs weights")
    if name == "inference":
        yield InferenceRunner(card, weights, device, threads)
        return
    use_threads(device, threads or core_count())
    if name == "eager":
        yield EagerRunner(card, weights, device)
    else:
        yield StaticRunner(card, weights, device)


class EagerRunner:
    """The Paddle layer itself, operator by operator."""

    def __init__(self, card: Card, weights: Weights, device: Device) -> None:
        self._paddle = import_paddle()
        self._place = device.place()
        with dynamic_graph():
            self._model = build(card, weights, device)

    def __call__(self, batch: Array) -> Array:
        with dynamic_graph(), self._paddle.no_grad():
            return np.asarray(self._model(self._paddle.to_tensor(batch, place=self._place)).numpy())

    def layers(self, batch: Array) -> dict[str, Array]:
        with dynamic_graph(), self._paddle.no_grad():
            outputs = self._model.layers(self._paddle.to_tensor(batch, place=self._place))
            return {name: output.numpy() for name, output in outputs}


class StaticRunner:
    """Paddle's executor on a legacy or a PIR program, whichever this process builds."""

    def __init__(self, card: Card, weights: Weights, device: Device) -> None:
        self._paddle = import_paddle()
        self._card = card
        self._weights = weights
        self._device = device
        self._scope = self._paddle.static.Scope()
        self._executor = self._paddle.static.Executor(device.place())
        self._programs: dict[tuple[tuple[int, ...], bool], tuple[Any, dict[str, Any]]] = {}

    def __call__(self, batch: Array) -> Array:
        return self._run(batch, every_layer=False)["fc"]

    def layers(self, batch: Array) -> dict[str, Array]:
        return self._run(batch, every_layer=True)

    def _run(self, batch: Array, every_layer: bool) -> dict[str, Array]:
        # A program for each batch size: PIR in Paddle 2.6 cannot infer a shift over an unknown one.
        if (batch.shape, every_layer) not in self._programs:
            program = self._paddle.static.Program()
            with static_graph(self._scope, program):
                model = build(self._card, self._weights, self._device)
                x = self._paddle.static.data("input", list(batch.shape), "float32")
                outputs = dict(model.layers(x)) if every_layer else {"fc": model(x)}
            self._programs[batch.shape, every_layer] = program, outputs
        program, outputs = self._programs[batch.shape, every_layer]
        with static_graph(self._scope, program):
            arrays = self._executor.run(program, {"input": np.ascontiguousarray(batch)}, list(outputs.values()))
        return dict(zip(outputs, arrays, strict=True))


class InferenceRunner:
    """Paddle Inference on a fresh export: what the Triton backend runs."""

    def __init__(self, card: Card, weights: Weights, device: Device, threads: int | None) -> None:
        self._card = card
        self._weights = weights
        self._device = device
        self._threads = threads
        self._predictor, _ = self._export(every_layer=False)

    def __call__(self, batch: Array) -> Array:
        return self._predictor([batch])[0]

    def layers(self, batch: Array) -> dict[str, Array]:
        predictor, names = self._export(every_layer=True)
        return dict(zip(names, predictor([batch]), strict=True))

    def _export(self, every_layer: bool) -> tuple[Predictor, list[str]]:
        with tempfile.TemporaryDirectory(prefix="zoo-export-") as folder:
            names = save_program(self._card, self._weights, Path(folder), every_layer=every_layer)
            return Predictor(Path(folder), self._device, Options(threads=self._threads)), names


class RemoteRunner:
    """A live Triton model with one input and one output. Batches are cut to the size that it takes.

    All go to one version of the model.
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

    def __call__(self, batch: Array) -> Array:
        parts = (batch[start : start + self._limit] for start in range(0, len(batch), self._limit))
        return np.concatenate([self._client.infer({self._input: part})[self._output] for part in parts])

    def layers(self, batch: Array) -> dict[str, Array]:
        return {"fc": self(batch)}


def _sample_shapes(tensors: list[dict[str, Any]], max_batch_size: int) -> list[list[int]]:
    """Triton's `dims` hold the batch dimension only for a model that does no batching."""
    first = 0 if max_batch_size else 1
    return [[int(size) for size in tensor["dims"][first:]] for tensor in tensors]


def _fits(served: list[list[int]], wanted: list[int]) -> bool:
    if len(served) != 1 or len(served[0]) != len(wanted):
        return False
    return all(size in (-1, want) for size, want in zip(served[0], wanted, strict=True))
