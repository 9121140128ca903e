"""The questions of `zoo upgrade`, each answered with a finding."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from serving.programs import find_program
from zoo.benchmarking import probes
from zoo.evaluation.compare import against
from zoo.evaluation.known_answer import TOLERANCE, agreement_tolerance
from zoo.reports.runs import read_run
from zoo.runtime.environments import Stack
from zoo.runtime.workers import WorkerError
from zoo.workloads.catalogue import Case
from zoo.workloads.ratios import Ratio, interleave
from zoo.workloads.remote import RemoteWorkload

T = TypeVar("T")
Status = Literal["go", "no-go", "inconclusive", "note"]

MEMORY_GROWTH = 1.25
_CONFIDENCE = 0.99  # more than 95%, because the interval is looked at after every round


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    detail: str


@dataclass(frozen=True)
class Trial:
    old: Stack
    new: Stack
    device: str
    folder: Path
    seconds: float = 600
    """After which a call counts as hung."""

    def on(
        self, stack: Stack, function: Callable[..., T], *arguments: object, mode: str | None = None
    ) -> T | WorkerError:
        """In a process of its own, so that one crash spoils nothing else."""
        try:
            with stack.worker(mode) as worker:
                return worker.call(function, *arguments, seconds=self.seconds)
        except WorkerError as error:
            return error


def _broken(check: str, old: object, new: object) -> Finding:
    """At least one of the two is an error."""
    if isinstance(old, WorkerError):
        also = f"; the new one too: {new}" if isinstance(new, WorkerError) else ""
        return Finding(check, "inconclusive", f"nothing to compare with, as the old version {old.kind}: {old}{also}")
    assert isinstance(new, WorkerError)
    return Finding(check, "no-go", f"the new version {new.kind}: {new}")


def _agreement(check: str, expected: Array, found: Array, tolerance: float) -> Finding:
    gap = float(np.abs(found - expected).max(initial=0)) if found.shape == expected.shape else np.inf
    return Finding(
        check, "go" if gap <= tolerance else "no-go", f"largest difference {gap:.1e}, tolerance {tolerance:.1e}"
    )


def outputs(trial: Trial, card: Card) -> Iterator[Finding]:
    old, new = (trial.on(stack, probes.logits, card, trial.device) for stack in (trial.old, trial.new))
    if isinstance(old, WorkerError) or isinstance(new, WorkerError):
        yield _broken(f"{card.name} loads and runs", old, new)
        return
    for runner, found in new.items():
        yield _agreement(
            f"{card.name} gives the same logits ({runner})", old[runner], found, agreement_tolerance(old[runner])
        )
    if answer := card.known_answer:
        found = np.array([logits[0, list(answer.indices)] for logits in new.values()])
        yield _agreement(f"{card.name} gives its known answer", np.array([answer.logits] * len(new)), found, TOLERANCE)


def accuracy(
    trial: Trial, card: Card, data: Path, labels: Path | None, limit: int | None, margin: float
) -> Iterator[Finding]:
    folders = [trial.folder / f"{card.name}-{side}" for side in ("old", "new")]
    patient, check = (
        Trial(trial.old, trial.new, trial.device, trial.folder, 7 * 86400),
        f"{card.name} keeps its accuracy",
    )
    old, new = (
        patient.on(s, probes.score, card, data, labels, limit, trial.device, f)
        for s, f in zip((trial.old, trial.new), folders, strict=True)
    )
    if old or new:
        yield _broken(check, old, new)
        return
    before, after = map(read_run, folders)
    result = against(before, after.table, after.logits, margin)
    status: Status = "go" if result.verdict == "pass" else "no-go" if result.verdict == "fail" else "inconclusive"
    yield Finding(check, status, f"{result.top1_before:.2%} to {result.top1_after:.2%}; {result.reason}")


def speed(
    trial: Trial, name: str, cases: tuple[Case, Case], margin: float, budget: float, mode: str | None = None
) -> Iterator[Finding]:
    """Take turns until the interval lies on one side of the margin, or the budget ends."""
    floor, sides, failures = 1 - margin, [], list[WorkerError | None]()
    with ExitStack() as stack:
        for version, case in zip((trial.old, trial.new), cases, strict=True):
            try:
                sides.append(RemoteWorkload(stack.enter_context(version.worker(mode)), case, stack, trial.seconds))
                failures.append(None)
            except WorkerError as error:
                failures.append(error)
        if any(failures):
            yield _broken(f"{name} speed", *failures)
            return

        def decided(ratio: Ratio) -> bool:
            return ratio.pairs >= 12 and (ratio.low >= floor or ratio.high < floor)

        try:
            found = interleave(sides[0], sides[1], budget, decided, _CONFIDENCE)
            before, after = (side.peak_bytes() / 2**20 for side in sides)
        except WorkerError as error:
            yield Finding(f"{name} speed", "no-go", f"one version {error.kind} while it was timed: {error}")
            return
    status: Status = "go" if found.low >= floor else "no-go" if found.high < floor else "inconclusive"
    rates = f"{found.baseline_per_second:.3g} to {found.candidate_per_second:.3g} samples/s"
    yield Finding(
        f"{name} speed",
        status,
        f"{found.ratio:.2f}x [{found.low:.2f}, {found.high:.2f}] in {found.pairs} pairs, {rates}",
    )
    grown = after > MEMORY_GROWTH * before
    yield Finding(
        f"{name} memory",
        "no-go" if grown else "go",
        f"{before:.0f} to {after:.0f} MiB at the peak ({after / before:.2f}x)",
    )


def old_export_serves(trial: Trial, card: Card, scratch: Path) -> Iterator[Finding]:
    check, repository = f"{card.name}'s old export serves, to an unchanged client", scratch / f"{card.name}-old"
    error = trial.on(trial.old, probes.write_export, card, repository, trial.device)
    inputs = [probes.probe_input(card)]
    old = error if error else trial.on(trial.old, probes.run_export, repository / card.name / "1", inputs, trial.device)
    new = None if isinstance(old, WorkerError) else trial.on(trial.new, probes.served_logits, card, repository)
    if isinstance(old, list) and isinstance(new, np.ndarray):
        yield _agreement(check, old[0], new, agreement_tolerance(old[0]))
    else:
        yield _broken(check, old, new)


def rollback(trial: Trial, card: Card, scratch: Path) -> tuple[bool, Finding]:
    """Whether the old version runs the new one's export. It is a note: an upgrade may be sound and still one-way."""

    def obstacle(mode: str | None) -> str | None:
        repository, inputs = scratch / f"{card.name}-new-{mode}", [probes.probe_input(card)]
        if error := trial.on(trial.new, probes.write_export, card, repository, trial.device, mode=mode):
            return f"the new version {error.kind} as it exported: {error}"
        old, new = (
            trial.on(s, probes.run_export, repository / card.name / "1", inputs, trial.device)
            for s in (trial.old, trial.new)
        )
        if isinstance(old, WorkerError) or isinstance(new, WorkerError):
            return (
                str(old if isinstance(old, WorkerError) else new)
                .replace(f"{repository / card.name}/1/", "")
                .partition(": serve")[0]
            )
        return (
            None
            if np.abs(old[0] - new[0]).max() <= agreement_tolerance(new[0])
            else "the old version gives other logits"
        )

    check = f"{card.name}'s new export can be rolled back"
    if (reason := obstacle(None)) is None:
        return True, Finding(check, "go", "the old version gives the same logits from it")
    way_out = "keep the old exports" if obstacle("legacy") else "an export made with FLAGS_enable_pir_api=0 can"
    return False, Finding(check, "note", f"no: {reason}; {way_out}")


def own_model(trial: Trial, folder: Path) -> Iterator[Finding]:
    """A user's export on seeded input. Open dimensions are 1 for the batch and 64 otherwise."""
    random, program = np.random.default_rng(0), find_program(folder).program
    inputs = [
        random.uniform(0, 2, [n if n >= 0 else 64 if axis else 1 for axis, n in enumerate(spec.shape)]).astype(
            spec.dtype
        )
        for spec in program.inputs
    ]

    def run(stack: Stack, onednn: bool, translate: bool = False) -> Array | WorkerError:
        found = trial.on(stack, probes.run_export, folder.absolute(), inputs, trial.device, onednn, translate)
        return found if isinstance(found, WorkerError) else np.concatenate([array.ravel() for array in found])

    old = run(trial.old, True)
    old = run(trial.old, False) if isinstance(old, WorkerError) else old
    # A legacy program keeps to the old passes, and meets the new ones once it is exported again.
    for translate in (False, True) if program.kind == "legacy" else (False,):
        check, new = f"{folder} gives the same outputs{' through PIR' * translate}", run(trial.new, True, translate)
        if isinstance(old, WorkerError) or isinstance(new, WorkerError):
            finding = _broken(check, None if isinstance(new, WorkerError) else old, new)
        else:
            finding = _agreement(check, old, new, agreement_tolerance(old))
        plain = run(trial.new, False, translate) if finding.status == "no-go" else None
        if isinstance(plain, np.ndarray) and (
            isinstance(old, WorkerError) or _agreement(check, old, plain, agreement_tolerance(old)).status == "go"
        ):
            cure = 'config.disable_mkldnn(), or in config.pbtxt the parameter onednn = "off"'
            finding = Finding(check, "no-go", f"{finding.detail}; the fault is in oneDNN. Workaround: {cure}")
        yield finding
