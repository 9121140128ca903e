"""`zoo doctor --models`: each card's state on a device, and the pages that PaddleX asks of a new device."""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from checkpoints.atomic import write_text
from checkpoints.card import Card
from checkpoints.download import local_path
from checkpoints.errors import ZooError
from checkpoints.loading import load_weights
from checkpoints.progress import Progress
from serving.devices import find_device, parse_device
from zoo.benchmarking import probes
from zoo.data.dataset import read_dataset
from zoo.devices.machine import driver, installed, operator_library
from zoo.evaluation.known_answer import TOLERANCE, agreement_tolerance, known_answer_error
from zoo.evaluation.validate import validate
from zoo.models.loading import load
from zoo.reports.environment import environment
from zoo.runtime.runners import open_runner
from zoo.runtime.workers import Worker, WorkerError
from zoo.workloads.models import training_step

NOT_TESTED = "not tested"
STEPS = ("load", "known answer", "accuracy", "export", "serve", "training step")


@dataclass(frozen=True)
class Support:
    card: str
    megabytes: float
    states: dict[str, str]
    """Each step's: passed, wrong, failed, crashed or "not tested". The accuracy's is the figure."""
    reasons: dict[str, str]


def support(
    cards: Sequence[Card], device: str, data: Path | None, limit: int | None, fetch: bool, progress: Progress
) -> list[Support]:
    found = []
    for done, card in enumerate(cards):
        progress(f"Models: {card.name}", done, len(cards))
        states, reasons = dict.fromkeys(STEPS, NOT_TESTED), dict[str, str]()
        with Worker() as worker, tempfile.TemporaryDirectory(prefix="zoo-doctor-") as scratch:
            jobs = _jobs(card, device, data, limit, Path(scratch), reasons)
            if not (fetch or local_path(card.source).exists()):
                jobs, reasons = {}, {"load": "its weights are not in the cache: pass --fetch"}
            for step, (function, *arguments) in jobs.items():
                if step == "serve" and states["export"] != "passed":
                    continue
                try:
                    states[step] = worker.call(function, *arguments, seconds=86400 if step == "accuracy" else 1800)
                except WorkerError as error:
                    states[step], reasons[step] = (
                        "crashed" if error.kind in ("crashed", "hung") else "failed",
                        str(error),
                    )
                if states["load"] != "passed":
                    break
        found.append(
            Support(card.name, 4 * sum(map(math.prod, card.topology.shapes.values())) / 2**20, states, reasons)
        )
    return found


def _jobs(
    card: Card, device: str, data: Path | None, limit: int | None, scratch: Path, reasons: dict[str, str]
) -> dict[str, tuple[Any, ...]]:
    jobs: dict[str, tuple[Any, ...]] = {"load": (_load, card, device)}
    if card.known_answer:
        jobs["known answer"] = (_known_answer, card, device)
    try:
        if data:
            read_dataset(data, card.class_table, video=bool(card.recipe.frames))
            jobs["accuracy"] = (_accuracy, card, device, data, limit, scratch / "run")
    except ZooError as error:
        reasons["accuracy"] = str(error)
    steps: dict[str, Callable[..., str]] = {"export": _export, "serve": _serve, "training step": _train}
    return jobs | {name: (function, card, device, scratch / "models") for name, function in steps.items()}


def _load(card: Card, device: str) -> str:
    load(card, device=device)
    return "passed"


def _known_answer(card: Card, device: str) -> str:
    assert card.known_answer
    with open_runner("inference", card, load_weights(card), find_device(device)) as runner:
        return "passed" if known_answer_error(card, card.known_answer, runner) <= TOLERANCE else "wrong"


def _accuracy(card: Card, device: str, data: Path, limit: int | None, out: Path) -> str:
    result = validate(card, data, limit=limit, device=device, out=out)
    return f"{100 * result.top1:.2f} (n={result.samples})"


def _export(card: Card, device: str, repository: Path) -> str:
    probes.write_export(card, repository, device)
    return "passed"


def _serve(card: Card, device: str, repository: Path) -> str:
    """Against the eager model on the CPU, so that a card without a known answer is checked too."""
    with open_runner("eager", card, load_weights(card), find_device("cpu")) as runner:
        expected = runner(probes.probe_input(card))
    return (
        "passed"
        if np.abs(probes.served_logits(card, repository) - expected).max() <= agreement_tolerance(expected)
        else "wrong"
    )


def _train(card: Card, device: str, repository: Path) -> str:
    """Two steps, so that the second loss shows what the first update did."""
    workload = training_step(card, load_weights(card), find_device(device), 1 if card.recipe.frames else 2)
    first, second = workload.step(), workload.step()
    return "passed" if first != second else "wrong"


def write_contribution(folder: Path, device: str, models: list[Support], data: Path | None) -> list[Path]:
    """The model list, the installation page and the guide's entry, in Chinese (.md) and English (.en.md)."""
    found, machine = parse_device(device), environment()
    with Worker() as worker:
        paddle, library = worker.call(probes.version), worker.call(operator_library, device)
    chip = driver(found.entry)
    facts = {
        "paddle": paddle,
        "plugin": installed(found.entry.package),
        "suite": machine["software"].get("paddle-zoo"),
        "chip": machine["hardware"]["cpu"] if found.is_cpu else chip,
        "system": machine["hardware"]["system"],
        "driver": chip,
        "library": library,
    }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["cell"] = lambda text: " ".join(str(text).split()).replace("|", "\\|").replace("<", "&lt;")
    context = {
        "device": found,
        "kind": found.entry,
        "models": models,
        "facts": facts,
        "data": data and data.absolute().name,
    }
    pages = {
        "model_list": f"model_list_{found.kind}",
        "install": f"paddlepaddle_install_{found.kind.upper()}",
        "guide": "multi_devices_use_guide",
    }
    files = []
    for template, name in pages.items():
        for english in (False, True):
            files.append(folder / f"{name}{'.en' * english}.md")
            write_text(files[-1], templates.get_template(f"{template}.md").render(context, en=english))
    return files
