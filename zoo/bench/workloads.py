"""Everything that is timed, defined once for `check`, asv, `upgrade` and `peers`.

Each is a case: a small record that can be sent to another process, and opened there into a workload.
"""

import tempfile
from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from checkpoints import formats
from checkpoints.card import Card
from checkpoints.weights import Weights
from serving.devices import core_count, find_device
from serving.repository import read_config, write_config
from zoo.bench import model_steps
from zoo.bench.inputs import input_media
from zoo.bench.loading import ENDLESS, OUR_BATCHES_AHEAD, feed_of, refuse_skipped
from zoo.bench.loading import Loading as Loading
from zoo.bench.requests import RequestLoad, concurrent_requests, meet_each_batch_size
from zoo.bench.steady import Batches, SteadyStream, steady_workload
from zoo.core.timing import Workload
from zoo.deployment.ensemble import FILE, ensemble_name
from zoo.deployment.repository import export_weights
from zoo.deployment.server import running_triton
from zoo.models.loading import load
from zoo.models.sources import source_of
from zoo.runtime.engines import Engine, exported_engine
from zoo.runtime.inputs import example_inputs
from zoo.training.modes import prepare_mode


class Case(Protocol):
    def open(self, resources: ExitStack) -> Workload:
        """Make the workload ready. What must be closed afterwards goes on `resources`."""


@dataclass(frozen=True)
class ModelCase:
    card: Card
    batch_size: int = 1
    device: str = "cpu"
    real_weights: bool = False
    """Seeded ones take as long to run, and need no download."""

    def weights(self) -> Weights:
        source = source_of(self.card)
        return source.load_weights() if self.real_weights else source.weights_to_time()


@dataclass(frozen=True)
class EngineCase(ModelCase, ABC):
    """A model on an engine, with inputs that are ready in memory. A step returns the first output."""

    @abstractmethod
    def engine(self, weights: Weights, resources: ExitStack) -> Engine: ...

    def open(self, resources: ExitStack) -> Workload:
        weights = self.weights()
        engine = self.engine(weights, resources)
        inputs = list(example_inputs(self.card, weights, self.batch_size).values())
        return Workload(lambda: engine(*inputs)[0], self.batch_size)


@dataclass(frozen=True)
class Inference(EngineCase):
    """Paddle Inference. For an export that is no classifier, an item is one call."""

    def engine(self, weights: Weights, resources: ExitStack) -> Engine:
        return exported_engine(self.card, weights, find_device(self.device))


@dataclass(frozen=True)
class TrainingStep(ModelCase):
    """A step of training on a batch that is ready in memory."""

    mode: str = "eager"
    amp: bool = field(default=False, kw_only=True)
    """Mixed precision, which needs a GPU."""

    def open(self, resources: ExitStack) -> Workload:
        prepare_mode(self.mode)
        device = find_device(self.device)
        return model_steps.training_step(self.card, self.weights(), device, self.batch_size, self.mode, self.amp)


@dataclass(frozen=True)
class TrainingEpoch(TrainingStep):
    """Training from files, in its steady state. A step of the workload is the next `steps` steps."""

    steps: int = 3
    data: Path | None = None

    def open(self, resources: ExitStack) -> Workload:
        prepare_mode(self.mode)
        device = find_device(self.device)
        step = model_steps.checked_step(self.card, self.weights(), device, self.batch_size, self.mode, self.amp)
        feed = feed_of(self.card, input_media(self.card.recipe.is_video, self.data), self.batch_size)

        def losses() -> Batches:
            for number, (inputs, labels) in enumerate(feed.batches(ENDLESS, core_count(), device)):
                refuse_skipped(feed)
                yield step(number, inputs, labels)

        workload = steady_workload(SteadyStream(losses(), OUR_BATCHES_AHEAD), self.batch_size, self.steps, resources)
        if device.is_cpu:  # a step takes seconds there, against the milliseconds that the loader can gain
            return Workload(workload.step, workload.items)
        return workload


@dataclass(frozen=True)
class CheckpointLoad(ModelCase):
    """From a .pdparams file to a model."""

    def open(self, resources: ExitStack) -> Workload:
        path = scratch_folder(resources) / "weights.pdparams"
        formats.write(self.weights().checkpoint(), path)
        return Workload(lambda: load(self.card, weights=path, device=self.device), 1)


@dataclass(frozen=True)
class Exporting(ModelCase):
    """From weights in memory to an inference export."""

    def open(self, resources: ExitStack) -> Workload:
        weights = self.weights()
        folder = scratch_folder(resources)
        return Workload(lambda: source_of(self.card).write_export(weights, folder), 1)


@dataclass(frozen=True)
class Serving(ModelCase):
    """Bursts of single-sample requests to a real Triton: tensors, or with `files`, encoded files to the ensemble."""

    protocol: str = "grpc"
    concurrency: int = 8
    requests: int = 16
    files: tuple[Path, ...] = ()

    def open(self, resources: ExitStack) -> RequestLoad:
        repository = scratch_folder(resources)
        weights = self.weights()
        export_weights(self.card, weights, repository, find_device(self.device), ensemble=bool(self.files))
        _insist_on_onednn(repository / self.card.name)
        server = resources.enter_context(running_triton(repository))
        address = server.endpoints.url(self.protocol)
        url, inputs = f"{address}/{self.card.name}", [example_inputs(self.card, weights)]
        meet_each_batch_size(url, inputs[0], self.concurrency)
        if self.files:
            url = f"{address}/{ensemble_name(self.card)}"
            inputs = [{FILE: np.array([[file.read_bytes()]], object)} for file in self.files]
        with concurrent_requests(url, inputs, self.concurrency, self.concurrency) as first_burst:
            first_burst.step()  # slow, while the server's heap grows
        return resources.enter_context(concurrent_requests(url, inputs, self.concurrency, self.requests))


@dataclass(frozen=True)
class Burst:
    """Several steps of a case as one, after another off the clock: as much work as a server's burst."""

    case: Case
    steps: int

    def open(self, resources: ExitStack) -> Workload:
        workload = self.case.open(resources)

        def burst() -> object:
            return [workload.step() for _ in range(self.steps)][-1]

        return Workload(burst, self.steps * workload.items, run_in=workload.step)


def _insist_on_onednn(model_folder: Path) -> None:
    """Unless the card says otherwise. The backend then fails where it would go on, more slowly, with plain Paddle."""
    config = read_config(model_folder)
    config.setdefault("parameters", {}).setdefault("onednn", {"string_value": "on"})
    write_config(model_folder, config)


def scratch_folder(resources: ExitStack) -> Path:
    return Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="zoo-workload-")))
