"""`zoo upgrade`: may I move from one Paddle version to another? Each part has a module of its own."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from checkpoints.card import DEFAULT_CARD, Card, load_card
from checkpoints.errors import ZooError
from checkpoints.loading import fetch
from checkpoints.progress import Progress, Task, silent
from serving.devices import parse_device
from zoo.core.agreement import forbid_tf32
from zoo.core.verdicts import Judgement, Verdict, check_fraction, combine
from zoo.data.options import DataOptions
from zoo.evaluation.criteria import DEFAULT_MARGIN
from zoo.jobs.upgrade.answers import same_accuracy, same_outputs
from zoo.jobs.upgrade.findings import Finding
from zoo.jobs.upgrade.operators import changed_operators
from zoo.jobs.upgrade.own_models import find_exports, own_model_agrees
from zoo.jobs.upgrade.serving import RollbackFinding, new_export_rolls_back, old_export_serves
from zoo.jobs.upgrade.speed import SpeedLimits, cases_of, same_speed
from zoo.jobs.upgrade.versions import VersionPair
from zoo.reports.folder import choose_folder, write_run
from zoo.runtime.environments import Stack, paddle_version
from zoo.runtime.workers import WorkerError

PARTS = ("outputs", "accuracy", "speed", "serving", "models", "ops")


@dataclass(frozen=True)
class Upgrade:
    verdict: Verdict
    reason: str
    old: str
    new: str
    rollback: bool | None
    """Whether the old version runs the new one's exports. None if the serving part was left out."""
    findings: list[Finding]
    notes: list[str]
    folder: Path

    def rows(self) -> list[tuple[str, ...]]:
        """The findings as a table of text, under its headings."""
        rows = [(finding.status, finding.check, finding.detail) for finding in self.findings]
        return [("", "check", "evidence"), *rows]


@dataclass(frozen=True, kw_only=True)
class _UpgradePlan:
    """What is to be checked, and by which limits."""

    versions: VersionPair
    cards: list[Card]
    exports: list[Path]
    data: DataOptions | None
    margin: float
    speed_limits: SpeedLimits
    folder: Path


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
    """Decide whether it is safe to move from one Paddle version to another.

    Each version gets an environment, and each check processes of its own, so a crash or a hang is one finding.

    Args:
        old: The version in use: a version, a requirement, a wheel, "current", or a Stack that names a DALI too.
        new: The version to move to, named likewise.
        data: Labelled data for the accuracy and for DALI's speed. Without it, the outputs stand in for the accuracy.
        cards: The cards to check. By default the default card.
        models: Your own exports, Triton models or model repositories.
        labels: The list, where it lies apart from the folder `data`.
        limit: Score only a fixed random subset of this size.
        device: Such as "cpu" or "gpu:0".
        margin: The loss of top-1 to accept, as a fraction.
        slowdown: The loss of speed to accept, as a fraction.
        budget: The seconds to spend on deciding each speed. Three pairs of processes run in any case.
        only: The parts to run, among outputs, accuracy, speed, serving, models and ops.
        out: The run folder. By default a new one under runs/.
        progress: Hears of each installation and each check.

    Returns:
        A finding for each check, and the verdict "go", "no-go" or "inconclusive".

    Raises:
        ZooError: A version cannot be installed, a card, a model or the data cannot be read, or the chosen parts
            have nothing to check.
    """
    check_fraction("--margin", margin)
    check_fraction("--slowdown", slowdown)
    if unknown := set(only) - set(PARTS):
        raise ZooError(f"unknown part {', '.join(unknown)}: choose from {', '.join(PARTS)}")
    parse_device(device)
    folder = choose_folder(out, "upgrade")
    versions = VersionPair(_as_stack(old), _as_stack(new), device)
    loaded_cards = [load_card(card) for card in cards or [DEFAULT_CARD]]
    speed_comparisons = sum(len(cases_of(card, device, None)) for card in loaded_cards)
    plan = _UpgradePlan(
        versions=versions,
        cards=loaded_cards,
        exports=[export for path in models for export in find_exports(Path(path))],
        data=DataOptions(Path(data).absolute(), labels or None, limit=limit) if data else None,
        margin=margin,
        speed_limits=SpeedLimits(slowdown, budget, speed_comparisons),
        folder=folder.absolute(),
    )
    _prepare(plan, progress)
    old_name = _real_version(versions, versions.old)
    new_name = _real_version(versions, versions.new)
    findings = _run_checks(plan, only, progress)

    judgement = _judge(findings)
    rollbacks = [finding.status == "go" for finding in findings if isinstance(finding, RollbackFinding)]
    result = Upgrade(
        verdict=judgement.verdict,
        reason=judgement.reason,
        old=old_name,
        new=new_name,
        rollback=all(rollbacks) if rollbacks else None,
        findings=findings,
        notes=list(_notes(plan, only)),
        folder=folder,
    )
    write_run(folder, "upgrade", result, sections={"tables": {f"Paddle {old_name} to {new_name}": result.rows()}})
    return result


def _as_stack(version: str | Stack) -> Stack:
    return Stack(version) if isinstance(version, str) else version


def _prepare(plan: _UpgradePlan, progress: Progress) -> None:
    """Whatever can be refused is refused here, so that it is not taken for the fault of a version."""
    for card in plan.cards:
        fetch(card, progress=progress)
        if plan.data:
            plan.data.read(card)
    forbid_tf32()
    plan.versions.old.python(progress)
    plan.versions.new.python(progress)


def _real_version(versions: VersionPair, stack: Stack) -> str:
    """As its Paddle says it, or as the user did if that does not start."""
    version = versions.run(stack, paddle_version)
    return stack.paddle if isinstance(version, WorkerError) else version


def _run_checks(plan: _UpgradePlan, parts: Sequence[str], progress: Progress) -> list[Finding]:
    findings: list[Finding] = []
    with tempfile.TemporaryDirectory(prefix="zoo-upgrade-") as scratch:
        checks = [(part, check) for part, check in _checks(plan, Path(scratch)) if part in parts]
        for done, (part, check) in enumerate(checks):
            progress(Task("Checking", part), done, len(checks))
            findings += check()
    if not findings:
        raise ZooError("the chosen parts have nothing to check: accuracy needs --data, and models needs --model")
    return findings


def _checks(plan: _UpgradePlan, scratch: Path) -> Iterator[tuple[str, Callable[[], Iterable[Finding]]]]:
    """Every check, not yet run, with the part that it belongs to."""
    versions = plan.versions
    data_path = Path(plan.data.path) if plan.data else None
    for card in plan.cards:
        yield "outputs", partial(same_outputs, versions, card)
        if plan.data:
            yield "accuracy", partial(same_accuracy, versions, card, plan.data, plan.margin, plan.folder)
        for name, case in cases_of(card, versions.device, data_path).items():
            yield "speed", partial(same_speed, versions, f"{card.name} {name}", case, case, plan.speed_limits)
        yield "serving", partial(old_export_serves, versions, card, scratch)
        yield "serving", partial(new_export_rolls_back, versions, card, scratch)
    for export in plan.exports:
        yield "models", partial(own_model_agrees, versions, export)
    yield "ops", partial(changed_operators, versions)


def _judge(findings: list[Finding]) -> Judgement:
    all_is_well = Judgement("go", "nothing that was checked got worse")
    worst = combine([all_is_well, *(Judgement(finding.status, finding.check) for finding in findings)])
    if worst.verdict == "go":
        return all_is_well
    outcome = "failed" if worst.verdict == "no-go" else "undecided"
    return Judgement(worst.verdict, f"{outcome}: {worst.reason}")


def _notes(plan: _UpgradePlan, parts: Sequence[str]) -> Iterator[str]:
    if plan.data is None:
        yield "without --data, known answers and the agreement of outputs stand in for accuracy"
    if left_out := [part for part in PARTS if part not in parts]:
        yield f"left out: {', '.join(left_out)}"
