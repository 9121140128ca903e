"""What `zoo upgrade` runs inside the workers of each Paddle version."""

from contextlib import closing
from pathlib import Path

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.loading import load_weights
from serving.client import Client
from serving.devices import find_device
from serving.options import Options
from serving.paddle_import import import_paddle
from serving.predictor import Predictor
from zoo.deployment.export import export
from zoo.deployment.serve import serve
from zoo.evaluation.known_answer import noise
from zoo.evaluation.validate import validate
from zoo.runtime.program import INPUT, LOGITS
from zoo.runtime.runners import open_runner


def version() -> str:
    return str(import_paddle().__version__)


def probe_input(card: Card) -> Array:
    return noise(card, card.known_answer.seed if card.known_answer else 0)


def logits(card: Card, device: str) -> dict[str, Array]:
    weights, found = load_weights(card), {}
    for name in ("eager", "inference"):
        with open_runner(name, card, weights, find_device(device)) as runner:
            found[name] = runner(probe_input(card))
    return found


def score(card: Card, data: Path, labels: Path | None, limit: int | None, device: str, out: Path) -> None:
    validate(card, data, labels=labels, limit=limit, device=device, out=out, resume=False)


def write_export(card: Card, repository: Path, device: str) -> None:
    export(card, repository, device=device, ensemble=False)


def served_logits(card: Card, repository: Path) -> Array:
    with serve(repository=repository) as server, closing(Client(server.endpoints.url("grpc"), card.name)) as client:
        return client.infer({INPUT: probe_input(card)})[LOGITS]


def run_export(
    folder: Path, inputs: list[Array], device: str, onednn: bool = True, translate: bool = False
) -> list[Array]:
    """With Paddle's own defaults, and none of the backend's falling back."""
    return [
        np.asarray(output, np.float64)
        for output in Predictor(folder, find_device(device), Options(onednn=onednn, translate=translate))(inputs)
    ]
