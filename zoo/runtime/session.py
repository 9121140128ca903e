"""A card opened for inference: its weights, a runner and a loader, as the evaluation jobs share them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from checkpoints.card import Card
from checkpoints.download import digest, local_path
from checkpoints.errors import ZooError
from checkpoints.loading import load_weights
from checkpoints.progress import Progress
from checkpoints.weights import Weights
from serving.client import is_url
from serving.devices import CPU, Device, core_count, find_device, prepare_device
from serving.paddle_import import import_paddle
from zoo.data.loaders import Loader, check_loader, open_loader
from zoo.runtime.runners import Runner, open_runner, prepare_runner


@dataclass(frozen=True)
class Session:
    card: Card
    weights: Weights | None
    """None behind a server, whose weights cannot be seen."""
    weights_path: Path | None
    runner: Runner
    runner_name: str
    loader_name: str
    device: Device
    threads: int
    batch_size: int

    def loader(self) -> Loader:
        return open_loader(self.loader_name, self.card.recipe, self.batch_size, self.threads, self.device)

    @property
    def notes(self) -> list[str]:
        if self.weights is None:
            return [f"the weights are those that {self.runner_name} serves, and cannot be checked from here"]
        return list(self.weights.notes)

    def describe(self) -> dict[str, Any]:
        """What a run folder records of the model and of how it was run."""
        weights = None
        if self.weights and self.weights_path:
            weights = {
                "path": str(self.weights_path.absolute()),
                "sha256": digest(self.weights_path),
                "scheme": self.weights.scheme,
            }
        return {
            "card": self.card.model_dump(mode="json"),
            "weights": weights,
            "paddle": self.weights and import_paddle().__version__,
            "runner": self.runner_name,
            "loader": self.loader_name,
            "device": str(self.device),
            "threads": self.threads,
            "batch_size": self.batch_size,
        }


@contextmanager
def open_session(
    card: Card,
    weights: str | Path | None,
    runner: str,
    loader: str,
    device: str | None,
    threads: int | None,
    batch_size: int | None,
    progress: Progress,
) -> Iterator[Session]:
    for option, value in (("batch size", batch_size), ("thread count", threads)):
        if value is not None and value < 1:
            raise ZooError(f"the {option} must be at least 1, not {value}")
    check_loader(loader)
    if is_url(runner):
        if weights is not None:
            raise ZooError(f"--weights cannot be used with {runner}: the server runs the weights that it has")
        loaded, path, found = None, None, find_device(device or CPU)
    else:
        prepare_device(device)
        prepare_runner(runner)
        found = find_device(device)
        loaded = load_weights(card, weights, progress=progress)
        path = local_path(card.source) if weights is None else Path(weights)
    threads = threads or core_count()
    batch_size = batch_size or max(1, (8 if found.is_cpu else 64) // (card.recipe.frames or 1))
    progress("Building the model", 0, None)
    with open_runner(runner, card, loaded, found, threads) as opened:
        progress("Building the model", 1, 1)
        yield Session(card, loaded, path, opened, runner, loader, found, threads, batch_size)
