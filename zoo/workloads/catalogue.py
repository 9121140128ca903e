"""Every workload as a small record that can be sent to another process and opened there."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from checkpoints import formats
from checkpoints.card import Card
from checkpoints.loading import load_weights
from checkpoints.weights import Weights, fresh_weights
from serving.devices import core_count, find_device
from zoo.data.dataset import Dataset
from zoo.data.feed import Feed
from zoo.data.iterator import to_paddle
from zoo.data.loaders import in_batches, open_dali
from zoo.data.media import DataError
from zoo.data.views import RandomView
from zoo.deployment.ensemble import FILE, ensemble_name
from zoo.deployment.export import export_weights
from zoo.deployment.serve import serve
from zoo.evaluation.known_answer import noise
from zoo.models.loading import load
from zoo.runtime.cluster import Cluster
from zoo.runtime.program import INPUT, save_program
from zoo.runtime.runners import open_runner
from zoo.training.modes import prepare_mode
from zoo.workloads import host_loaders, models
from zoo.workloads.inputs import input_files
from zoo.workloads.served import Load, concurrent_requests
from zoo.workloads.timing import Workload


class Case(Protocol):
    def open(self, stack: ExitStack) -> Workload:
        """Make the workload ready. What must be closed afterwards goes on `stack`."""


@dataclass(frozen=True)
class ModelCase:
    card: Card
    batch_size: int = 1
    device: str = "cpu"
    real_weights: bool = False
    """Seeded ones take as long to run, and need no download."""

    def weights(self) -> Weights:
        return load_weights(self.card) if self.real_weights else fresh_weights(self.card.topology, 0)


@dataclass(frozen=True)
class Loading:
    """Files to prepared Paddle tensors. A step is one pass over `batches` batches, and returns the last."""

    card: Card
    training: bool = False
    loader: str = "dali"
    """Or a baseline: pillow or opencv in threads, or either in a DataLoader, as pillow-dataloader."""
    batch_size: int = 32
    batches: int = 2
    threads: int | None = None
    device: str = "cpu"
    data: Path | None = None
    chosen: tuple[Path, ...] = ()
    """In place of the files under `data`."""

    @property
    def files(self) -> list[Path]:
        files = self.chosen or input_files(bool(self.card.recipe.frames), self.data)
        return list(islice(cycle(files), self.batch_size * self.batches))

    def open(self, stack: ExitStack) -> Workload:
        recipe, files, threads = self.card.recipe, self.files, self.threads or core_count()
        if self.loader != "dali":
            samples = host_loaders.Samples(files, recipe, self.training, self.loader.partition("-")[0])
            if self.loader.endswith("dataloader"):
                return Workload(host_loaders.data_loader(samples, self.batch_size, threads), len(files))
            return Workload(host_loaders.threaded(samples, self.batch_size, threads, stack), len(files))
        device = find_device(self.device)
        loader = open_dali(recipe, self.batch_size, threads, device)

        def prepare(rows: Any) -> Any:
            loaded = loader(
                [files[row] for row in rows], [RandomView(recipe, (row,)) for row in rows] if self.training else None
            )
            for place, reason in loaded.failures.items():
                raise DataError(f"{files[rows[place]]} cannot be timed: {reason}")
            return loaded.batch

        def one_pass() -> Any:
            for _, batch in in_batches(prepare, range(len(files)), self.batch_size):
                tensor = to_paddle(batch)
            device.synchronize()
            return tensor

        return Workload(one_pass, len(files))


@dataclass(frozen=True)
class Inference(ModelCase):
    def open(self, stack: ExitStack) -> Workload:
        runner = stack.enter_context(open_runner("inference", self.card, self.weights(), find_device(self.device)))
        return models.inference(self.card, runner, self.batch_size)


@dataclass(frozen=True)
class TrainingStep(ModelCase):
    mode: str = "eager"

    def open(self, stack: ExitStack) -> Workload:
        prepare_mode(self.mode)
        return models.training_step(self.card, self.weights(), find_device(self.device), self.batch_size, self.mode)


@dataclass(frozen=True)
class TrainingEpoch(TrainingStep):
    """A few steps from files, with the start of the input pipeline."""

    steps: int = 3
    data: Path | None = None

    def open(self, stack: ExitStack) -> Workload:
        prepare_mode(self.mode)
        device, files = find_device(self.device), input_files(bool(self.card.recipe.frames), self.data)
        step = models.timed_step(self.card, self.weights(), device, self.batch_size, self.mode)
        dataset = Dataset(Path("/"), list(map(str, files)), np.arange(len(files)) % len(self.card.class_table))
        feed = Feed(dataset, self.card.recipe, self.batch_size, 0, Cluster())

        def epoch() -> None:
            for number, batch in enumerate(feed.batches(range(self.steps), core_count(), device)):
                step(number, *batch)

        return Workload(epoch, self.steps * self.batch_size)


@dataclass(frozen=True)
class CheckpointLoad(ModelCase):
    def open(self, stack: ExitStack) -> Workload:
        formats.write(self.weights().checkpoint(), path := scratch(stack) / "weights.pdparams")
        return Workload(lambda: load(self.card, weights=path, device=self.device), 1)


@dataclass(frozen=True)
class Exporting(ModelCase):
    def open(self, stack: ExitStack) -> Workload:
        weights, folder = self.weights(), scratch(stack)
        return Workload(lambda: save_program(self.card, weights, folder), 1)


@dataclass(frozen=True)
class Serving(ModelCase):
    """Single-sample requests to a real Triton: ready tensors, or with `files`, encoded files to the ensemble."""

    protocol: str = "grpc"
    concurrency: int = 8
    requests: int = 16
    files: tuple[Path, ...] = ()

    def open(self, stack: ExitStack) -> Load:
        device = find_device(self.device)
        export_weights(self.card, self.weights(), repository := scratch(stack), device, ensemble=bool(self.files))
        url = stack.enter_context(serve(repository=repository)).endpoints.url(self.protocol)
        inputs = [{FILE: np.array([[file.read_bytes()]], object)} for file in self.files] or [
            {INPUT: noise(self.card, 0)}
        ]
        model = ensemble_name(self.card) if self.files else self.card.name
        return stack.enter_context(concurrent_requests(f"{url}/{model}", inputs, self.concurrency, self.requests))


def scratch(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="zoo-workload-")))
