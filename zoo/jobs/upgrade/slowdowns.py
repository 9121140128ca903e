"""Where a slower workload's time went, by Paddle's profiler."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from zoo.bench.operator_times import OperatorTime, profile_in_turns
from zoo.bench.remote import RemoteWorkload
from zoo.bench.workloads import Case, Loading
from zoo.jobs.upgrade.versions import VersionPair
from zoo.runtime.environments import Stack
from zoo.runtime.workers import WorkerError

_ROWS_SHOWN = 10
_HEADINGS = ("operator", "old ms/step", "new ms/step", "added ms", "old calls", "new calls")


@dataclass(frozen=True)
class Slowdown:
    """Where one workload's time went.

    Attributes:
        workload: Such as "resnet50.a1_in1k inference".
        operators: Every operator, by the time that it added to a step.
        note: Why there are no operators, if there are none.
    """

    workload: str
    operators: list[OperatorTime] = field(default_factory=list)
    note: str = ""

    def rows(self) -> list[tuple[str, ...]]:
        """The first operators, the rest together and the whole step, as a table of text under its headings."""
        rows = [_row(each.operator, [each]) for each in self.operators[:_ROWS_SHOWN]]
        if rest := self.operators[_ROWS_SHOWN:]:
            rows.append(_row(f"({len(rest)} more)", rest))
        return [_HEADINGS, *rows, _row("(the whole step)", self.operators)]


def _row(name: str, operators: list[OperatorTime]) -> tuple[str, ...]:
    return (
        name,
        f"{1000 * sum(each.old_seconds for each in operators):.2f}",
        f"{1000 * sum(each.new_seconds for each in operators):.2f}",
        f"{1000 * sum(each.added_seconds for each in operators):+.2f}",
        str(sum(each.old_calls for each in operators)),
        str(sum(each.new_calls for each in operators)),
    )


def explain_slowdown(versions: VersionPair, workload: str, old_case: Case, new_case: Case) -> Slowdown:
    """It decides nothing, so a profiler's failure is only noted."""
    if isinstance(new_case, Loading):
        return Slowdown(workload, note="no Paddle operator runs in DALI's pipeline, so there is no table")

    def start(stack: Stack, case: Case, resources: ExitStack) -> RemoteWorkload:
        return RemoteWorkload(resources.enter_context(stack.worker()), case, resources, versions.seconds)

    old = partial(start, versions.old, old_case)
    new = partial(start, versions.new, new_case)
    try:
        operators = profile_in_turns(old, new, versions.device)
    except WorkerError as error:
        return Slowdown(workload, note=f"one version {error.kind} under Paddle's profiler: {error}")
    if not any(each.old_seconds for each in operators if each.old_calls):
        return Slowdown(workload, note="Paddle's profiler timed no operator of the old version")
    if not any(each.new_seconds for each in operators if each.new_calls):
        return Slowdown(workload, note="Paddle's profiler timed no operator of the new version")
    return Slowdown(workload, operators)
