"""`zoo predict`: the likeliest classes of some files."""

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
from serving.scores import PROBABILITIES
from zoo.data.loaders import DEFAULT_LOADER, in_batches
from zoo.data.media import MediaError, read_bytes
from zoo.deployment.ensemble import FILE, SERVED_LIMITS, ensemble_name
from zoo.evaluation.ranking import top_classes
from zoo.runtime.runners import DEFAULT_RUNNER
from zoo.runtime.session import Session, SessionOptions, open_session


@dataclass(frozen=True)
class Guess:
    index: int
    label: str
    probability: float


@dataclass(frozen=True)
class Prediction:
    file: str
    top: list[Guess]
    """The likeliest first."""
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
    """Classify images or clips.

    Args:
        card: A built-in card's name, the path of a card, or a Card.
        files: Images, clips or folders of frames.
        top: How many classes to give for each.
        weights: A checkpoint to use in place of the card's own.
        runner: "inference", "eager", "legacy", "pir", or a Triton's address: http://HOST:PORT or grpc://HOST:PORT.
        loader: "dali", or "reference", which follows the recipe to the pixel.
        device: Such as "cpu" or "gpu:0". By default a GPU if there is one.
        threads: CPU threads. By default all cores.
        batch_size: Samples per batch. By default it suits the device and the model.
        progress: Hears of the download and of each batch.

    Returns:
        One prediction for each file, in order. A damaged file gets an `error`, and does not stop the rest.

    Raises:
        ZooError: A file does not exist, or the card, the weights, the device or the server cannot be used.
    """
    card = load_card(card)
    if isinstance(files, str | Path):
        files = [files]
    paths = [Path(file) for file in files]
    classes = card.class_table
    if top < 1:
        raise ZooError(f"--top must be at least 1, not {top}")
    for path in paths:
        if not path.exists():
            raise ZooError(f"{path} does not exist")

    server_may_decode = is_url(runner) and loader == DEFAULT_LOADER and all(map(Path.is_file, paths))
    if server_may_decode and weights is None:
        with closing(Client(runner, ensemble_name(card))) as client:
            if client.config()["input"][0]["data_type"] == "TYPE_STRING":
                return [_predict_on_server(client, path, classes, top) for path in paths]
    options = SessionOptions(
        weights=weights, runner=runner, loader=loader, device=device, threads=threads, batch_size=batch_size
    )
    with open_session(card, options, progress) as session:
        return _predict_here(session, paths, top, progress)


def _predict_here(session: Session, paths: list[Path], top: int, progress: Progress) -> list[Prediction]:
    predictions = []
    for batch, loaded in in_batches(session.loader(), paths, session.batch_size):
        logits = session.logits(loaded)
        for place, path in enumerate(batch):
            if place in loaded.failures:
                predictions.append(Prediction(str(path), [], loaded.failures[place]))
            else:
                predictions.append(prediction(str(path), logits[place], session.card.class_table, top))
        progress("Classifying", len(predictions), len(paths))
    return predictions


def _predict_on_server(client: Client, path: Path, classes: Classes, top: int) -> Prediction:
    """The file goes to the server as it is, and is decoded there."""
    try:
        encoded = read_bytes(path, max(SERVED_LIMITS.clip_bytes, SERVED_LIMITS.image_bytes))
        probabilities = client.infer({FILE: np.array([[encoded]], object)})[PROBABILITIES][0]
    except MediaError as error:
        return Prediction(str(path), [], str(error))
    except RequestError as error:
        if not error.invalid:
            raise
        return Prediction(str(path), [], error.reason)
    if len(probabilities) != len(classes):
        raise ZooError(f"{client.model} at {client.url} has {len(probabilities)} classes, and the card {len(classes)}")
    logits = np.log(probabilities.astype(np.float64).clip(1e-300))
    return prediction(str(path), logits, classes, top)


def prediction(file: str, logits: Array, classes: Classes, top: int) -> Prediction:
    (best,), (probabilities,) = top_classes(logits[None], top)
    if best[0] < 0:
        return Prediction(file, [], "the model's logits are not finite")
    ranked = zip(best.tolist(), probabilities.tolist(), strict=True)
    return Prediction(file, [Guess(index, classes.label(index), probability) for index, probability in ranked])
