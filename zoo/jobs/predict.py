"""`zoo predict`: the likeliest classes of some files."""

import logging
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
from serving.options import Config
from serving.scores import PROBABILITIES
from zoo.data.loaders import DEFAULT_LOADER, in_batches
from zoo.data.media import MediaError, read_bytes
from zoo.deployment.ensemble import FILE, SERVED_LIMITS, ensemble_name, served_recipe
from zoo.evaluation.ranking import top_classes
from zoo.runtime.runners import DEFAULT_RUNNER, RemoteRunner
from zoo.runtime.served_classes import check_ensemble_classes
from zoo.runtime.session import Session, SessionOptions, open_session

_LOGGER = logging.getLogger(__name__)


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
            A server whose labels are not the card's classes is refused. Of one without labels, a warning is logged.
    """
    card = load_card(card)
    if isinstance(files, str | Path):
        files = [files]
    paths = [Path(file) for file in files]
    if top < 1:
        raise ZooError(f"--top must be at least 1, not {top}")
    for path in paths:
        if not path.exists():
            raise ZooError(f"{path} does not exist")

    server_may_decode = is_url(runner) and loader == DEFAULT_LOADER and all(map(Path.is_file, paths))
    if server_may_decode and weights is None:
        with closing(Client(runner, ensemble_name(card))) as client:
            config = _config_if_it_takes_files(client)
            if config and _prepares_as_the_card_says(client, config, card):
                return _predict_on_server(client, config, card, paths, top)
    options = SessionOptions(
        weights=weights, runner=runner, loader=loader, device=device, threads=threads, batch_size=batch_size
    )
    with open_session(card, options, progress) as session:
        if isinstance(session.runner, RemoteRunner):
            _log_notes(session.runner.notes)
        return _predict_here(session, paths, top, progress)


def _config_if_it_takes_files(client: Client) -> Config | None:
    try:
        config = client.config()
    except RequestError:
        if client.is_named_by_url:
            raise
        return None  # exported without its ensemble
    return config if config["input"][0]["data_type"] == "TYPE_STRING" else None


def _prepares_as_the_card_says(client: Client, config: Config, card: Card) -> bool:
    """A model that the address names is refused if it does not: only an address without one has a choice."""
    recipe = served_recipe(client, config)
    if recipe is None:
        _log_notes([f"{client.model} prepares the files by its own recipe, which it does not tell"])
    elif recipe != card.recipe and client.is_named_by_url:
        raise ZooError(
            f"{client.model} at {client.url} prepares files by another recipe than {card.name}'s: "
            "name the server alone, or its model of prepared samples, to have them prepared here"
        )
    return recipe in (None, card.recipe)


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


def _predict_on_server(client: Client, config: Config, card: Card, paths: list[Path], top: int) -> list[Prediction]:
    """Each file goes to the server as it is, and is decoded there. The first good one also fetches the labels."""
    outputs = [output["name"] for output in config["output"]]
    if PROBABILITIES not in outputs or "labels" in outputs:  # beside labels, they are sorted by rank
        raise ZooError(
            f"{client.model} at {client.url} gives {' and '.join(outputs)}, and not the probabilities of all classes "
            f"in order: name the model {ensemble_name(card)}, or the server alone"
        )
    classes = card.class_table
    predictions = []
    labels_checked = False
    for path in paths:
        try:
            encoded = read_bytes(path, max(SERVED_LIMITS.clip_bytes, SERVED_LIMITS.image_bytes))
            request = {FILE: np.array([[encoded]], object)}
            probabilities = client.infer(request)[PROBABILITIES][0]
        except MediaError as error:
            predictions.append(Prediction(str(path), [], str(error)))
            continue
        except RequestError as error:
            if not error.invalid:
                raise
            predictions.append(Prediction(str(path), [], error.reason))
            continue
        if len(probabilities) != len(classes):
            raise ZooError(
                f"{client.model} at {client.url} has {len(probabilities)} classes, and the card {len(classes)}"
            )
        if not labels_checked:
            _log_notes(check_ensemble_classes(client, config, card, request, PROBABILITIES))
            labels_checked = True
        logits = np.log(probabilities.astype(np.float64).clip(1e-300))
        predictions.append(prediction(str(path), logits, classes, top))
    return predictions


def _log_notes(notes: Sequence[str]) -> None:
    for note in notes:
        _LOGGER.warning("note: %s", note)


def prediction(file: str, logits: Array, classes: Classes, top: int) -> Prediction:
    (best,), (probabilities,) = top_classes(logits[None], top)
    if best[0] < 0:
        return Prediction(file, [], "the model's logits are not finite")
    ranked = zip(best.tolist(), probabilities.tolist(), strict=True)
    return Prediction(file, [Guess(index, classes.label(index), probability) for index, probability in ranked])
