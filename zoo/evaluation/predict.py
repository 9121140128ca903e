"""`zoo predict`: the likeliest classes of some files."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from checkpoints.card import Card, load_card
from checkpoints.checkpoint import Array
from checkpoints.classes import Classes
from checkpoints.errors import ZooError
from checkpoints.progress import Progress, silent
from serving.client import Client, RequestError, is_url
from zoo.data.loaders import DEFAULT_LOADER, in_batches
from zoo.data.media import MediaError, read_bytes
from zoo.deployment.ensemble import FILE, SERVED_LIMITS, ensemble_name
from zoo.evaluation.ranking import top_classes
from zoo.runtime.program import PROBABILITIES
from zoo.runtime.runners import DEFAULT_RUNNER
from zoo.runtime.session import open_session


@dataclass(frozen=True)
class Guess:
    index: int
    label: str
    probability: float


@dataclass(frozen=True)
class Prediction:
    file: str
    top: list[Guess]
    error: str | None = None
    """Why the file could not be classified; `top` is then empty."""


def predict(
    card: str | Path | Card,
    files: Sequence[str | Path] | str | Path,
    *,
    top: int = 5,
    weights: str | Path | None = None,
    runner: str = DEFAULT_RUNNER,
    loader: str = DEFAULT_LOADER,
    device: str | None = None,
    threads: int | None = None,
    batch_size: int | None = None,
    progress: Progress = silent,
) -> list[Prediction]:
    """One prediction for each file, in order. A damaged file gets an `error`, and does not stop the rest."""
    record = load_card(card)
    paths = [Path(file) for file in ([files] if isinstance(files, str | Path) else files)]
    if top < 1:
        raise ZooError(f"--top must be at least 1, not {top}")
    for path in paths:
        if not path.exists():
            raise ZooError(f"{path} does not exist")
    if is_url(runner) and loader == DEFAULT_LOADER and weights is None and all(map(Path.is_file, paths)):
        with closing(Client(runner, ensemble_name(record))) as client:
            if client.config()["input"][0]["data_type"] == "TYPE_STRING":
                return [_served(client, path, record.class_table, top) for path in paths]
    predictions = []
    with open_session(record, weights, runner, loader, device, threads, batch_size, progress) as session:
        for batch, loaded in in_batches(session.loader(), paths, session.batch_size):
            rows = iter(session.runner(loaded.inputs) if len(loaded.inputs) else loaded.inputs)
            for place, path in enumerate(batch):
                if place in loaded.failures:
                    predictions.append(Prediction(str(path), [], loaded.failures[place]))
                else:
                    predictions.append(prediction(str(path), next(rows), record.class_table, top))
            progress("Classifying", len(predictions), len(paths))
    return predictions


def _served(client: Client, path: Path, classes: Classes, top: int) -> Prediction:
    """The file goes to the server as it is, and is decoded there."""
    try:
        encoded = read_bytes(path, max(SERVED_LIMITS.clip_bytes, SERVED_LIMITS.image_bytes))
        probabilities = client.infer({FILE: np.array([[encoded]], object)})[PROBABILITIES][0]
    except MediaError as error:
        return Prediction(str(path), [], str(error))
    except RequestError as error:
        if not error.invalid:
            raise
        return Prediction(str(path), [], re.sub(r"^in ensemble '[^']*', ", "", error.reason))
    if len(probabilities) != len(classes):
        raise ZooError(f"{client.model} at {client.url} has {len(probabilities)} classes, and the card {len(classes)}")
    return prediction(str(path), np.log(probabilities.astype(np.float64).clip(1e-300)), classes, top)


def prediction(file: str, logits: Array, classes: Classes, top: int) -> Prediction:
    (best,), (chances,) = top_classes(logits[None], top)
    if best[0] < 0:
        return Prediction(file, [], "the model's logits are not finite")
    return Prediction(file, [Guess(int(i), classes.label(i), float(p)) for i, p in zip(best, chances, strict=True)])
