"""A model's programs for each engine and precision, written once, and the cases that run them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.weights import Weights
from serving.onnx_export import to_onnx
from serving.programs import find_program
from zoo.bench.workloads import scratch_folder
from zoo.core.timing import Workload
from zoo.deployment.precisions import write_program
from zoo.runtime.engines import Engine, predictor_engine, predictor_options
from zoo.runtime.known_answer import noise
from zoo.runtime.workers import Worker

T = TypeVar("T")

ORT = "ort"
"""Our predictor's float32 through ONNX Runtime, which counts as one of its precisions."""
_WRITING_SECONDS = 3600


@dataclass(frozen=True)
class EngineWorkload(Workload):
    engine: Engine


@dataclass(frozen=True)
class ProgramCase(ABC):
    """A program on an engine, from a NumPy batch to NumPy logits. The batch is that of `Inference`."""

    card: Card
    batch_size: int
    path: Path
    precision: str = "float32"

    @abstractmethod
    def engine(self) -> Engine: ...

    def open(self, resources: ExitStack) -> EngineWorkload:
        engine = self.engine()
        batch = noise(self.card, 0, self.batch_size)
        return EngineWorkload(lambda: engine(batch)[0], self.batch_size, engine)


@dataclass(frozen=True)
class OurProgram(ProgramCase):
    def engine(self) -> Engine:
        default = predictor_options(self.card)
        options = replace(default, ort=True) if self.precision == ORT else replace(default, precision=self.precision)
        return predictor_engine(self.path, options=options)


class Programs:
    """Nothing is loaded or written before it is asked for. The files last as long as `resources`."""

    def __init__(self, card: Card, load_weights: Callable[[], Weights], resources: ExitStack) -> None:
        self.card = card
        self.notes: list[str] = []
        """On the programs that have been written."""
        self._load_weights = load_weights
        self._resources = resources
        self._written: dict[str, Path] = {}

    @cached_property
    def folder(self) -> Path:
        return scratch_folder(self._resources)

    def ours(self, precision: str, calibration: Array | None = None) -> Path:
        """`calibration` holds prepared samples, for int8."""
        if precision == ORT:
            return self.ours("float32")
        if precision not in self._written:
            folder = self.folder / precision
            folder.mkdir(exist_ok=True)
            notes = write_apart(write_program, self.card, self._load_weights(), precision, calibration, folder)
            self.notes += [f"{self.card.name} in {precision}: {note}" for note in notes]
            self._written[precision] = folder
        return self._written[precision]

    @cached_property
    def onnx(self) -> Path:
        """Our float32 export as paddle2onnx converts it. Its batch size is open."""
        file = self.folder / "model.onnx"
        write_apart(_write_onnx, self.ours("float32"), file)
        return file


def write_apart(write: Callable[..., T], *arguments: object) -> T:
    """In a worker, so that the process which times the others holds no framework and none of its threads."""
    with Worker() as worker:
        return worker.call(write, *arguments, seconds=_WRITING_SECONDS)


def _write_onnx(export: Path, file: Path) -> None:
    file.write_bytes(to_onnx(find_program(export)))
