"""A card opened for inference: its weights, a runner and a loader, as the evaluation jobs share them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.download import local_path
from checkpoints.errors import ZooError
from checkpoints.progress import Progress, silent
from checkpoints.recipe import Recipe
from checkpoints.weights import Weights
from serving.client import is_url
from serving.devices import CPU, Device, core_count, find_device, find_device_for_dali, prepare_device
from serving.paddle_import import import_paddle
from serving.tf32 import process_allows_tf32
from zoo.core.limits import MOST_BATCH_SIZE, MOST_THREADS, check_batch_fits, check_range
from zoo.data.batches import LoaderOptions
from zoo.data.dataset import Dataset
from zoo.data.loaders import DEFAULT_LOADER, Loaded, Loader, check_loader, notes_on_loader, open_loader
from zoo.data.open_stream import open_stream
from zoo.data.streams import Stream
from zoo.models.sources import source_of
from zoo.reports.setups import EvaluationSetup, WeightsFile
from zoo.runtime.lowering import Lowering
from zoo.runtime.runners import DEFAULT_RUNNER, RemoteRunner, Runner, open_runner, prepare_runner

_LARGE_SET = 1000


@dataclass(frozen=True, kw_only=True)
class SessionOptions:
    """How the user wants a model to be run. A None is settled as the session opens."""

    weights: str | Path | None = None
    runner: str = DEFAULT_RUNNER
    loader: str = DEFAULT_LOADER
    device: str | None = None
    threads: int | None = None
    batch_size: int | None = None
    guarded: bool = True
    """Whether plain Paddle takes over, with a warning, where oneDNN fails."""
    lowering: Lowering | None = None
    """None for float32."""

    def check(self) -> None:
        check_range("the batch size", self.batch_size, 1, MOST_BATCH_SIZE)
        check_range("the thread count", self.threads, 1, MOST_THREADS)
        check_loader(self.loader)
        if is_url(self.runner) and self.weights is not None:
            raise ZooError(f"--weights cannot be used with {self.runner}: the server runs the weights that it has")
        if self.lowering:
            check_runner_lowers(self.runner, self.lowering.precision)


def check_runner_lowers(runner: str, precision: str) -> None:
    if is_url(runner):
        raise ZooError(f"--precision cannot be used with {runner}: the server runs the precision that it has")
    if runner != "inference":
        raise ZooError(f"--precision {precision} needs --runner inference: {runner!r} computes in float32")


@dataclass(frozen=True, kw_only=True)
class Session:
    card: Card
    weights: Weights | None
    """None behind a server, whose weights cannot be seen."""
    weights_path: Path | None = None
    runner: Runner
    runner_name: str
    loader_name: str
    device: Device
    threads: int
    batch_size: int
    tf32: bool | None = None
    """Whether the model may use TF32. None behind a server."""
    precision: str = "float32"
    """Of a model in this process."""

    def loader(self) -> Loader:
        return open_loader(self.loader_name, self.card.recipe, self.batch_size, self.threads, self.device)

    def stream(self, dataset: Dataset, with_fingerprints: bool = False) -> Stream:
        """The quicker way through many samples."""
        options = LoaderOptions(self.card.recipe, self.batch_size, self.threads, self.device)
        return open_stream(self.loader_name, dataset, options, with_fingerprints=with_fingerprints)

    def logits(self, loaded: Loaded) -> Array:
        """A row for each file that the loader was given. That of a file which did not load is NaN."""
        samples = len(loaded.batch)
        read = np.ones(samples + len(loaded.failures), bool)
        read[list(loaded.failures)] = False
        logits = np.full((len(read), len(self.card.class_table)), np.nan, np.float32)
        if samples:
            logits[read] = self.runner(loaded.batch)
        return logits

    @property
    def notes(self) -> list[str]:
        notes = notes_on_loader(self.loader_name, self.card.recipe)
        if self.weights is None:
            unseen = f"the weights are those that {self.runner_name} serves, and cannot be checked from here"
            return [unseen, *self.runner.notes, *notes]
        return [*self.weights.notes, *self.runner.notes, *notes]

    def describe(self, processes: int = 1) -> EvaluationSetup:
        """What a run folder records of the model and of how it was run. It reads the whole weights file."""
        weights_file = parameters = None
        if self.weights and self.weights_path:
            source = source_of(self.card)
            checksum = source.digest(self.weights_path)
            weights_file = WeightsFile(self.weights_path.absolute(), checksum, self.weights.scheme)
            parameters = source.count_parameters(self.weights)
        return EvaluationSetup(
            card=self.card,
            weights=weights_file,
            parameters=parameters,
            paddle=import_paddle().__version__ if self.weights else None,
            runner=self.runner_name,
            loader=self.loader_name,
            device=str(self.device),
            threads=self.threads,
            batch_size=self.batch_size,
            processes=processes,
            served_version=self.runner.version if isinstance(self.runner, RemoteRunner) else None,
            tf32=self.tf32,
            precision=self.precision if self.weights else None,
        )


@contextmanager
def open_session(
    card: Card, options: SessionOptions, progress: Progress = silent, samples: int = 0
) -> Iterator[Session]:
    """`samples` is how many it is to score, if that is known."""
    options.check()
    card.require_classifier()
    check_batch_fits(options.batch_size or 1, card.recipe.shape)
    if is_url(options.runner):
        device = find_device_for_dali(options.device or CPU)
        weights = weights_path = tf32 = None
    else:
        source = source_of(card)
        # Paddle reads the device's variables and the graph mode as it is imported, which finding a device does.
        prepare_device(options.device)
        prepare_runner(options.runner)
        device = find_device(options.device)
        tf32 = device.has_tf32 and process_allows_tf32()
        weights = source.load_weights(options.weights, progress=progress)
        weights_path = local_path(card.source) if options.weights is None else Path(options.weights)
    threads = options.threads or core_count()
    progress("Building the model", 0, None)
    with open_runner(options.runner, card, weights, device, threads, options.guarded, options.lowering) as runner:
        progress("Building the model", 1, 1)
        yield Session(
            card=card,
            weights=weights,
            weights_path=weights_path,
            runner=runner,
            runner_name=options.runner,
            loader_name=options.loader,
            device=device,
            threads=threads,
            batch_size=options.batch_size or usual_batch_size(card.recipe, device, samples),
            tf32=tf32,
            precision=options.lowering.precision if options.lowering else "float32",
        )


def usual_batch_size(recipe: Recipe, device: Device, samples: int) -> int:
    """On a CPU 8 pictures, but more of a large set of small ones, where each call would cost more than its work."""
    if not device.is_cpu:
        return recipe.samples_in(64)
    width, height = recipe.size
    as_many_pixels = 8 * 224 * 224 // (width * height)
    return recipe.samples_in(min(max(8, as_many_pixels), 64) if samples >= _LARGE_SET else 8)
