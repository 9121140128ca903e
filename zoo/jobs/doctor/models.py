"""`zoo doctor --models`: the steps that try a card on a device. Each runs in the card's worker."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from checkpoints.card import Card
from checkpoints.download import local_path
from checkpoints.errors import ZooError
from checkpoints.progress import Progress, Task
from checkpoints.trust import require_trust
from checkpoints.weights import Weights
from serving.devices import CPU, find_device
from zoo.conformance.support import STEPS, Figure, StepName, StepStatus, Support
from zoo.core.agreement import agreement
from zoo.data.dataset import read_data
from zoo.data.options import DataOptions
from zoo.deployment.server import served_logits
from zoo.evaluation.criteria import Criteria
from zoo.jobs.export import export
from zoo.jobs.validate import ValidationPlan, run_validation
from zoo.models.sources import has_layers, source_of
from zoo.runtime.engines import reference_engine
from zoo.runtime.known_answer import known_answer_agreement, probe_input
from zoo.runtime.runners import open_runner
from zoo.runtime.session import SessionOptions
from zoo.runtime.workers import Worker, WorkerError
from zoo.training.descent import measure_descent

_STEP_SECONDS = 30 * 60
_ACCURACY_SECONDS = 24 * 60 * 60
_FLOAT32_BYTES = 4


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """How every card is tried."""

    device: str
    data: DataOptions | None
    """None leaves the accuracy untested."""
    fetch: bool
    """Whether to download weights that are not in the cache."""


@dataclass(frozen=True)
class _Trial:
    """What each step gets."""

    card: Card
    options: ModelOptions
    scratch: Path

    @property
    def repository(self) -> Path:
        return self.scratch / "models"


def try_cards(cards: Sequence[Card], options: ModelOptions, progress: Progress) -> list[Support]:
    for card in cards:
        card.require_classifier()
        require_trust(card.network)
    results = []
    for done, card in enumerate(cards):
        progress(Task("Models", card.name), done, len(cards))
        results.append(_try_card(card, options))
    return results


def _try_card(card: Card, options: ModelOptions) -> Support:
    megabytes = _megabytes(card)
    states: dict[StepName, StepStatus | Figure] = dict.fromkeys(STEPS, "not tested")
    if not options.fetch and not local_path(card.source).exists():
        return Support(card.name, megabytes, states, {"load": "its weights are not in the cache: pass --fetch"})

    steps, reasons = _possible_steps(card, options.data)
    with Worker() as worker, tempfile.TemporaryDirectory(prefix="zoo-doctor-") as scratch:
        trial = _Trial(card, options, Path(scratch))
        for step in steps:
            if step == "serve" and states["export"] != "passed":
                continue
            seconds = _ACCURACY_SECONDS if step == "accuracy" else _STEP_SECONDS
            try:
                states[step] = worker.call(_FUNCTIONS[step], trial, seconds=seconds)
            except WorkerError as error:
                states[step] = "crashed" if error.died else "failed"
                reasons[step] = str(error)
            if states["load"] != "passed":
                break
    return Support(card.name, megabytes, states, reasons)


def _megabytes(card: Card) -> float:
    return _FLOAT32_BYTES * source_of(card).count_stored_values() / 2**20


def _possible_steps(card: Card, data: DataOptions | None) -> tuple[list[StepName], dict[StepName, str]]:
    """The steps that this card can take, and the reason if the data does not suit it."""
    steps = list(STEPS)
    reasons: dict[StepName, str] = {}
    if card.known_answer is None:
        steps.remove("known answer")
    if not has_layers(card):
        steps.remove("training step")
    if data is None:
        steps.remove("accuracy")
        return steps, reasons
    try:
        read_data(data, card)
    except ZooError as error:
        steps.remove("accuracy")
        reasons["accuracy"] = str(error)
    return steps, reasons


def _weights(trial: _Trial) -> Weights:
    return source_of(trial.card).load_weights()


def _load(trial: _Trial) -> StepStatus:
    reference_engine(trial.card, _weights(trial), find_device(trial.options.device))
    return "passed"


def _known_answer(trial: _Trial) -> StepStatus:
    card = trial.card
    assert card.known_answer
    with open_runner("inference", card, _weights(trial), find_device(trial.options.device)) as runner:
        logits = runner(probe_input(card))
    return "passed" if known_answer_agreement(card.known_answer, logits).passed else "wrong"


def _accuracy(trial: _Trial) -> Figure:
    assert trial.options.data
    plan = ValidationPlan(
        card=trial.card,
        data=trial.options.data,
        session=SessionOptions(device=trial.options.device),
        criteria=Criteria(),
        out=trial.scratch / "run",
    )
    validation = run_validation(plan)
    return Figure(f"{100 * validation.top1:.2f} (n={validation.samples})")


def _export(trial: _Trial) -> StepStatus:
    export(trial.card, trial.repository, device=trial.options.device, ensemble=False)
    return "passed"


def _serve(trial: _Trial) -> StepStatus:
    """Against the eager model on the CPU, so that a card without a known answer is checked too."""
    card = trial.card
    expected = reference_engine(card, _weights(trial), CPU)(probe_input(card))[0]
    served = served_logits(card, trial.repository)
    return "passed" if agreement("served", served, expected).passed else "wrong"


def _train(trial: _Trial) -> StepStatus:
    descent = measure_descent(trial.card, _weights(trial), find_device(trial.options.device))
    return "passed" if descent.passed else "wrong"


_FUNCTIONS: dict[StepName, Callable[[_Trial], StepStatus | Figure]] = {
    "load": _load,
    "known answer": _known_answer,
    "accuracy": _accuracy,
    "export": _export,
    "serve": _serve,
    "training step": _train,
}
