"""An engine: arrays in, arrays out. Runners, the backends of `zoo port` and the peers are all made of these."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from checkpoints.weights import Weights
from serving.devices import CPU, Device
from serving.errors import ServingError, summary
from serving.forks import CrashError
from serving.guard import GuardedPredictor, OneDnnError
from serving.lod import Value
from serving.options import Options
from serving.paddle_import import import_paddle
from serving.predictor import Predictor
from serving.programs import find_program, reads_pir
from zoo.core.modes import dynamic_graph
from zoo.models.sources import LayerSource, source_of

Warn = Callable[[str], None]


class Engine(Protocol):
    def __call__(self, *inputs: Array) -> list[Array]:
        """The model's outputs. A classifier's first are its logits.

        Paddle's engines also take eager tensors that lie on their device, and do not copy them.
        """


def eager_engine(layer: Any, device: Device = CPU) -> Engine:
    """A Paddle layer, or any function of tensors, operator by operator."""
    paddle = import_paddle()
    place = device.place()

    def as_tensor(array_or_tensor: Any) -> Any:
        if isinstance(array_or_tensor, paddle.Tensor):
            return array_or_tensor
        return paddle.to_tensor(array_or_tensor, place=place)

    def run(*inputs: Array) -> list[Array]:
        with dynamic_graph(), paddle.no_grad():
            returned = layer(*map(as_tensor, inputs))
            outputs = returned if isinstance(returned, tuple | list) else [returned]
            return [output.numpy() for output in outputs]

    return run


def predictor_engine(folder: Path, device: Device = CPU, options: Options | None = None) -> Engine:
    """Paddle Inference on the export in `folder`, which is not needed afterwards. It never falls back."""
    predictor = Predictor(folder, device, options or Options())
    return lambda *inputs: predictor(inputs)


def guarded_engine(card: Card, folder: Path, device: Device, options: Options, warn: Warn) -> Engine:
    """As `predictor_engine`, but where oneDNN fails, crashes or is wrong, plain Paddle takes over with a warning."""
    switch = "--runner eager" if card.network.built_in else "onednn = false in its card's [network]"
    predictor = GuardedPredictor(find_program(folder, pir=reads_pir()), device, options, warn, switch)
    return lambda *inputs: [output.array for output in predictor.run([Value(each) for each in inputs])]


def exported_engine(
    card: Card, weights: Weights, device: Device, options: Options | None = None, warn: Warn | None = None
) -> Engine:
    """Paddle Inference on a fresh export of any model: what the Triton backend runs.

    With `warn` it is a `guarded_engine`. Whatever times or judges the predictor must not give one.
    """
    write = partial(source_of(card).write_export, weights)
    return written_engine(card, write, device, options or predictor_options(card), warn)


def written_engine(
    card: Card, write: Callable[[Path], object], device: Device, options: Options, warn: Warn | None = None
) -> Engine:
    """As `exported_engine`, on the program that `write` puts into a new folder."""
    with tempfile.TemporaryDirectory(prefix="zoo-export-") as scratch:
        folder = Path(scratch) / "program"
        write(folder)
        try:
            if warn:
                return guarded_engine(card, folder, device, options, warn)
            return predictor_engine(folder, device, options)
        except ServingError as error:  # the folder is gone by the time that anyone reads this
            raise ServingError(str(error).replace(f"{folder}/", f"{card.name}'s ")) from None


def predictor_options(card: Card, threads: int | None = None) -> Options:
    return Options(threads=threads, onednn=card.network.onednn)


def reference_engine(card: Card, weights: Weights, device: Device) -> Engine:
    """The plainest way to run a model, by which the others are judged: its layers, or its program without oneDNN."""
    source = source_of(card)
    if not isinstance(source, LayerSource):
        return exported_engine(card, weights, device, Options(onednn=False))
    with dynamic_graph():
        return eager_engine(source.layer(weights, device), device)


@contextmanager
def explaining_failures(card: Card) -> Iterator[None]:
    """Around a call of a predictor. A user's program, or the inputs that they gave it, may well be at fault."""
    try:
        yield
    except Exception as error:  # Paddle maps its C++ errors to many built-in types
        cause = str(error) if isinstance(error, OneDnnError | CrashError) else summary(error)
        raise ZooError(f"Paddle fails on {card.name} ({cause})") from error
