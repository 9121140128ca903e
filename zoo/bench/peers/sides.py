"""The processes of a row: ours as it runs by default, and each peer with the settings that ours gives itself."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from serving.cpu import choose_mkl_kernels, keep_freed_memory
from zoo.bench.remote import RemoteWorkload
from zoo.bench.workloads import Case
from zoo.core.timing import Timer, Workload, take_turns, typical
from zoo.runtime.workers import Worker

_TRIAL_SECONDS_EACH = 1.5


@dataclass(frozen=True)
class _WithOurSettings:
    case: Case

    def open(self, resources: ExitStack) -> Workload:
        choose_mkl_kernels()
        keep_freed_memory()
        return self.case.open(resources)


def start(case: Case, resources: ExitStack, variables: Mapping[str, str] | None = None) -> RemoteWorkload:
    return RemoteWorkload(resources.enter_context(Worker(variables=variables)), case, resources)


def start_peer(case: Case, resources: ExitStack, variables: Mapping[str, str] | None = None) -> RemoteWorkload:
    return start(_WithOurSettings(case), resources, variables)


def fastest(timers: Mapping[str, Timer]) -> str:
    """By a short trial in which they take turns."""
    names = list(timers)
    if len(names) == 1:
        return names[0]
    samples = take_turns(list(timers.values()), _TRIAL_SECONDS_EACH * len(names), least_rounds=2, enough=_are_many)
    seconds = dict(zip(names, map(typical, samples), strict=True))
    return min(names, key=seconds.__getitem__)


def _are_many(samples: list[list[float]]) -> bool:
    return len(samples[0]) >= 10
