"""Where did the time go? Two sides' profiles of one workload, operator by operator."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from zoo.bench.operator_names import common_name
from zoo.bench.profiling import StepProfile, profile_step
from zoo.bench.remote import RemoteWorkload
from zoo.core.timing import take_turns

OUTSIDE = "(outside any operator)"
_SECONDS_PER_PAIR = 3
_LEAST_ROUNDS = 4
_MOST_ROUNDS = 50
_TOO_SLOW_FOR_A_RENAME = 2
"""An operator that adds over this many times what all the vanished calls took is more than their new name."""


@dataclass(frozen=True)
class OperatorTime:
    """One operator's share of a step, on either side."""

    operator: str
    old_seconds: float
    new_seconds: float
    added_seconds: float
    old_calls: int
    new_calls: int


def profile_in_turns(
    old: Callable[[ExitStack], RemoteWorkload], new: Callable[[ExitStack], RemoteWorkload], device: str
) -> list[OperatorTime]:
    """Profile two pairs of fresh processes, which take turns as timings do. Each side starts first once."""
    old_steps: list[StepProfile] = []
    new_steps: list[StepProfile] = []
    sides = [(old, old_steps), (new, new_steps)]
    for order in (sides, sides[::-1]):
        with ExitStack() as resources:
            timers = [partial(_record_step, start(resources), device, steps) for start, steps in order]
            take_turns(
                timers,
                _SECONDS_PER_PAIR,
                least_rounds=_LEAST_ROUNDS,
                enough=lambda samples: len(samples[0]) >= _MOST_ROUNDS,
            )
    return compare_profiles(old_steps, new_steps)


def _record_step(workload: RemoteWorkload, device: str, steps: list[StepProfile]) -> float:
    steps.append(workload.apply(partial(profile_step, device=device)))
    return steps[-1].seconds


def compare_profiles(old_steps: Sequence[StepProfile], new_steps: Sequence[StepProfile]) -> list[OperatorTime]:
    """A row for each operator, with its median over the steps. The one that added the most time comes first."""
    old_seconds, old_calls = _median_step(old_steps)
    new_seconds, new_calls = _median_step(new_steps)
    rows = []
    for name in sorted({*old_seconds, *new_seconds}):
        before = old_seconds.get(name, 0.0)
        after = new_seconds.get(name, 0.0)
        rows.append(OperatorTime(name, before, after, after - before, old_calls[name], new_calls[name]))
    return sorted(_with_renames_joined(rows), key=lambda row: -row.added_seconds)


def _median_step(steps: Sequence[StepProfile]) -> tuple[dict[str, float], Counter[str]]:
    """The seconds and the calls of each operator."""
    seconds: defaultdict[str, list[float]] = defaultdict(lambda: [0.0] * len(steps))
    calls: defaultdict[str, list[int]] = defaultdict(lambda: [0] * len(steps))
    for number, step in enumerate(steps):
        for call in step.calls:
            name = common_name(call.name)
            seconds[name][number] += call.seconds
            calls[name][number] += 1
        seconds[OUTSIDE][number] = max(0.0, step.seconds - sum(call.seconds for call in step.calls))
    return (
        {name: statistics.median(values) for name, values in seconds.items()},
        Counter({name: statistics.median_high(values) for name, values in calls.items()}),
    )


def _with_renames_joined(rows: list[OperatorTime]) -> list[OperatorTime]:
    """Join the operators that lost calls and those that gained some into one row, which shows only their net change.

    A rename or a fusion that `common_name` does not know would otherwise show all of its time as added.
    """
    lost = [row for row in rows if row.new_calls < row.old_calls]
    freed_seconds = sum(max(0.0, -row.added_seconds) for row in lost)
    gained = [
        row
        for row in rows
        if row.new_calls > row.old_calls and row.added_seconds <= _TOO_SLOW_FOR_A_RENAME * freed_seconds
    ]
    if not lost or not gained:
        return rows
    members = [*lost, *gained]
    joined = OperatorTime(
        operator=f"{_names(lost)} -> {_names(gained)}",
        old_seconds=sum(row.old_seconds for row in members),
        new_seconds=sum(row.new_seconds for row in members),
        added_seconds=sum(row.added_seconds for row in members),
        old_calls=sum(row.old_calls for row in members),
        new_calls=sum(row.new_calls for row in members),
    )
    return [joined, *(row for row in rows if row not in members)]


def _names(rows: list[OperatorTime]) -> str:
    """The largest change first."""
    return ", ".join(row.operator for row in sorted(rows, key=lambda row: -abs(row.added_seconds)))
