"""`zoo upgrade`: may I move from one Paddle version to another?"""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from checkpoints.card import DEFAULT_CARD, Card, load_card
from checkpoints.errors import ZooError
from checkpoints.loading import fetch
from checkpoints.progress import Progress, silent
from serving.devices import parse_device
from serving.programs import find_program
from serving.repository import CONFIG, model_folders, versions
from zoo.benchmarking import findings, probes
from zoo.benchmarking.findings import Finding, Trial
from zoo.data.dataset import read_dataset
from zoo.devices.conformance import conformance
from zoo.evaluation.known_answer import forbid_tf32
from zoo.evaluation.verdicts import DEFAULT_MARGIN, check_fraction
from zoo.reports.folder import choose_folder, write_run
from zoo.runtime.environments import Stack
from zoo.runtime.workers import WorkerError
from zoo.workloads.catalogue import Case, Inference, Loading, TrainingStep

PARTS = ("outputs", "accuracy", "speed", "serving", "models", "ops")


@dataclass(frozen=True)
class Upgrade:
    verdict: str
    reason: str
    old: str
    new: str
    rollback: bool | None
    """Whether the old version runs the new one's exports. None if the serving part was left out."""
    findings: list[Finding]
    notes: list[str]
    folder: Path

    def rows(self) -> list[tuple[str, ...]]:
        return [("", "check", "evidence"), *((f.status, f.check, f.detail) for f in self.findings)]


def upgrade(
    old: str | Stack,
    new: str | Stack,
    data: str | Path | None = None,
    *,
    cards: Sequence[str | Path | Card] = (),
    models: Sequence[str | Path] = (),
    labels: str | Path | None = None,
    limit: int | None = None,
    device: str = "cpu",
    margin: float = DEFAULT_MARGIN,
    slowdown: float = 0.1,
    budget: float = 120,
    only: Sequence[str] = PARTS,
    out: str | Path | None = None,
    progress: Progress = silent,
) -> Upgrade:
    """`slowdown` is the loss of speed to accept, and `budget` the most seconds to spend on each speed's interval."""
    check_fraction("--margin", margin)
    check_fraction("--slowdown", slowdown)
    if unknown := set(only) - set(PARTS):
        raise ZooError(f"unknown part {', '.join(unknown)}: choose from {', '.join(PARTS)}")
    stacks = [Stack(side) if isinstance(side, str) else side for side in (old, new)]
    records, exports = (
        [load_card(card) for card in cards or [DEFAULT_CARD]],
        [f for path in models for f in _exports(Path(path))],
    )
    source, listed = Path(data).absolute() if data else None, Path(labels).absolute() if labels else None
    for card in records:
        fetch(card, progress=progress)
        if source:
            read_dataset(source, card.class_table, video=bool(card.recipe.frames), labels=listed)
    folder, on_cpu = choose_folder(out, "upgrade"), parse_device(device).is_cpu
    forbid_tf32()
    for stack in stacks:
        stack.python(progress)
    trial, rolled = Trial(stacks[0], stacks[1], device, folder.absolute()), list[bool]()
    started = [trial.on(stack, probes.version) for stack in stacks]
    names = [s.paddle if isinstance(found, WorkerError) else found for s, found in zip(stacks, started, strict=True)]

    def rollback(card: Card) -> Iterator[Finding]:
        possible, finding = findings.rollback(trial, card, Path(scratch))
        rolled.append(possible)
        yield finding

    with tempfile.TemporaryDirectory(prefix="zoo-upgrade-") as scratch:
        jobs: list[tuple[str, Callable[[], Iterable[Finding]]]] = []
        for card in records:
            jobs.append(("outputs", partial(findings.outputs, trial, card)))
            if source:
                jobs.append(("accuracy", partial(findings.accuracy, trial, card, source, listed, limit, margin)))
            for name, case in _cases(card, device, on_cpu, source).items():
                jobs.append(
                    ("speed", partial(findings.speed, trial, f"{card.name} {name}", (case, case), slowdown, budget))
                )
            jobs += [
                ("serving", partial(findings.old_export_serves, trial, card, Path(scratch))),
                ("serving", partial(rollback, card)),
            ]
        jobs += [("models", partial(findings.own_model, trial, export)) for export in exports]
        jobs.append(("ops", partial(_changed_operators, trial)))
        jobs, found = [job for job in jobs if job[0] in only], list[Finding]()
        for done, (part, job) in enumerate(jobs):
            progress(f"Checking: {part}", done, len(jobs))
            found += job()
    if not found:
        raise ZooError("the chosen parts have nothing to check: accuracy needs --data, and models needs --model")
    verdict = next((status for status in ("no-go", "inconclusive") if any(f.status == status for f in found)), "go")
    against = "; ".join(finding.check for finding in found if finding.status == verdict)
    reason = {"go": "nothing that was checked got worse", "no-go": f"failed: {against}"}.get(
        verdict, f"undecided: {against}"
    )
    notes = [] if source else ["without --data, known answers and the agreement of outputs stand in for accuracy"]
    notes += [f"left out: {', '.join(left)}"] if (left := [part for part in PARTS if part not in only]) else []
    result = Upgrade(verdict, reason, names[0], names[1], all(rolled) if rolled else None, found, notes, folder)
    write_run(folder, "upgrade", result, {}, None, {"tables": {f"Paddle {names[0]} to {names[1]}": result.rows()}})
    return result


def _cases(card: Card, device: str, on_cpu: bool, data: Path | None) -> dict[str, Case]:
    """Short steps: the closer in time the two sides run, the more of the machine's noise cancels."""
    frames = card.recipe.frames or 1
    return {
        "DALI": Loading(card, batch_size=max(2, 16 // frames), device=device, data=data),
        "inference": Inference(card, max(1, (2 if on_cpu else 64) // frames), device),
        "training": TrainingStep(card, max(1, (2 if on_cpu else 32) // frames), device),
    }


def _exports(path: Path) -> list[Path]:
    """An export's folder, a Triton model's or a whole repository's: the folders of the programs in it."""
    if not path.exists():
        raise ZooError(f"the model {path} does not exist")
    folder = path if path.is_dir() else path.parent
    served = [
        m
        for m in (folder, *model_folders(folder))
        if (m / CONFIG).is_file() and '"paddle"' in (m / CONFIG).read_text(errors="replace")
    ]
    found = [model / str(version) for model in served for version in versions(model)[-1:]] or [folder]
    for export in found:
        find_program(export)
    return found


def _changed_operators(trial: Trial) -> Iterator[Finding]:
    """Notes: an operator counts against the upgrade only through a model that uses it."""
    before, after = (
        {cell.key: cell for cell in conformance(trial.device, stack=stack)} for stack in (trial.old, trial.new)
    )
    changes: dict[tuple[str, str, str], list[str]] = {}
    for key, cell in after.items():
        if key in before and before[key].status != cell.status:
            changes.setdefault((cell.mode, before[key].status, cell.status), []).append(cell.label)
    for (mode, was, now), labels in changes.items():
        yield Finding(f"operators in {mode} mode", "note", f"{was} to {now}: {', '.join(labels)}")
    if not changes:
        yield Finding("operators", "note", f"none of the {len(after)} cells changed")
