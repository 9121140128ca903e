"""Where two ways of running a model part company."""

from pathlib import Path

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.download import digest
from checkpoints.loading import load_weights
from serving.devices import find_device
from zoo.evaluation.known_answer import agreement_tolerance
from zoo.reports.runs import Run
from zoo.runtime.runners import open_runner
from zoo.runtime.session import Session
from zoo.runtime.workers import Worker, WorkerError

_UNEXPLAINED = "and none of the usual causes explains it"


def first_differing_layer(session: Session, baseline: Run, inputs: Array) -> tuple[str | None, str, str | None]:
    """The cause, the rest of a sentence about it, and the layer. The baseline's model is run again."""
    weights, runner, ours = baseline.setup["weights"], baseline.setup["runner"], session.describe()
    if weights is None or session.weights is None:
        return None, f"{_UNEXPLAINED}; a server's layers cannot be seen", None
    if not Path(weights["path"]).exists() or digest(Path(weights["path"])) != weights["sha256"]:
        return None, f"{_UNEXPLAINED}; the baseline's weights are no longer at {weights['path']}", None
    card = baseline.card.model_copy(update={"recipe": session.card.recipe})
    try:
        with Worker(mode=runner) as worker:  # legacy and pir cannot share a process
            expected = worker.call(_layers, card, weights["path"], runner, baseline.setup["device"], inputs)
    except WorkerError as error:
        return None, f"{_UNEXPLAINED}; the baseline's model does not run here ({error})", None
    for name, found in session.runner.layers(inputs).items():
        wanted = expected.get(name, np.empty(0))
        gap = np.abs(found - wanted).max() if wanted.shape == found.shape else np.inf
        if not gap <= agreement_tolerance(found):
            same_weights = weights["sha256"] == ours["weights"]["sha256"]
            cause = "weights" if not same_weights else "runner" if card.network == session.card.network else "network"
            return cause, f"and the first layer that differs between {runner} and {ours['runner']} is {name}", name
    return None, f"{_UNEXPLAINED}; run again on Paddle {ours['paddle']} here, the baseline's model agrees", None


def _layers(card: Card, weights: str, runner: str, device: str, inputs: Array) -> dict[str, Array]:
    with open_runner(runner, card, load_weights(card, weights), find_device(device)) as opened:
        return opened.layers(inputs)
