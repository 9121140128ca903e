"""The part `speed`: the two versions take turns at each workload."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from checkpoints.card import Card
from serving.devices import parse_device
from zoo.bench.remote import RemoteWorkload
from zoo.bench.workloads import Case, Inference, Loading, TrainingStep
from zoo.core.ratios import Ratio, interleave
from zoo.core.verdicts import Verdict, against_floor
from zoo.jobs.upgrade.findings import Finding, from_failure, from_verdict
from zoo.jobs.upgrade.versions import VersionPair
from zoo.runtime.environments import Stack
from zoo.runtime.workers import WorkerError

MEMORY_GROWTH = 1.25
_CONFIDENCE = 0.99  # more than 95%, because the interval is looked at after every two pairs
_LEAST_PAIRS = 12


@dataclass(frozen=True)
class SpeedLimits:
    slowdown: float
    """The loss of speed to accept, as a fraction."""
    budget: float
    """The most seconds for one workload's interval."""

    def verdict(self, speed: Ratio) -> Verdict:
        return against_floor((speed.low, speed.high), 1 - self.slowdown)

    def is_decided(self, speed: Ratio) -> bool:
        return speed.pairs >= _LEAST_PAIRS and self.verdict(speed) != "inconclusive"


def cases_of(card: Card, device: str, data: Path | None) -> dict[str, Case]:
    """Short steps: the closer in time the two sides run, the more of the machine's noise cancels."""
    on_cpu = parse_device(device).is_cpu
    return {
        "DALI": Loading(card, batch_size=max(2, card.recipe.samples_in(16)), device=device, data=data),
        "inference": Inference(card, card.recipe.samples_in(2 if on_cpu else 64), device),
        "training": TrainingStep(card, card.recipe.samples_in(2 if on_cpu else 32), device),
    }


def same_speed(
    versions: VersionPair, name: str, old_case: Case, new_case: Case, limits: SpeedLimits
) -> Iterator[Finding]:
    """Take turns until the interval lies on one side of the limit, or the budget ends. Then compare the memory."""
    check = f"{name} speed"
    with ExitStack() as resources:
        old = _open(versions.old, old_case, resources, versions.seconds)
        new = _open(versions.new, new_case, resources, versions.seconds)
        if isinstance(old, WorkerError) or isinstance(new, WorkerError):
            yield from_failure(check, old, new)
            return
        try:
            speed = interleave(old, new, limits.budget, limits.is_decided, _CONFIDENCE)
            old_mib = old.peak_bytes() / 2**20
            new_mib = new.peak_bytes() / 2**20
        except WorkerError as error:
            yield Finding(check, "no-go", f"one version {error.kind} while it was timed: {error}")
            return
    ratio = f"{speed.ratio:.2f}x [{speed.low:.2f}, {speed.high:.2f}] in {speed.pairs} pairs"
    rates = f"{speed.baseline_per_second:.3g} to {speed.candidate_per_second:.3g} samples/s"
    yield from_verdict(check, limits.verdict(speed), f"{ratio}, {rates}")
    yield Finding(
        f"{name} memory",
        "no-go" if new_mib > MEMORY_GROWTH * old_mib else "go",
        f"{old_mib:.0f} to {new_mib:.0f} MiB at the peak ({new_mib / old_mib:.2f}x)",
    )


def _open(stack: Stack, case: Case, resources: ExitStack, seconds: float) -> RemoteWorkload | WorkerError:
    try:
        return RemoteWorkload(resources.enter_context(stack.worker()), case, resources, seconds)
    except WorkerError as error:
        return error
