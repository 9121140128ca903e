"""The search: change one setting at a time, and keep the best so far."""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from checkpoints.errors import ZooError
from checkpoints.progress import Progress, Task
from serving.devices import core_count
from zoo.bench.requests import RequestLoad
from zoo.core.ratios import Ratio, compare
from zoo.core.timing import Timer, take_turns
from zoo.deployment.candidates import Candidate
from zoo.deployment.precisions import precisions_of
from zoo.jobs.tune.accuracy import AccuracyCheck
from zoo.jobs.tune.result import Attempt
from zoo.jobs.tune.testbed import Testbed

Variation = Callable[[Testbed, Candidate], list[Candidate]]
"""From the best candidate so far to its variations in one setting."""
_POWERS_OF_TWO = [2**exponent for exponent in range(9)]


def vary_precision(testbed: Testbed, best: Candidate) -> list[Candidate]:
    """Only with data, by which to check a lower one."""
    precisions = precisions_of(testbed.device) if testbed.dataset else ()
    return [replace(best, precision=precision) for precision in precisions]


def vary_instances(testbed: Testbed, best: Candidate) -> list[Candidate]:
    """Instances that share the cores evenly, and one instance on half of them."""
    cores = core_count()
    most = min(testbed.concurrency, cores if testbed.device.is_cpu else 2)
    even = [replace(best, instances=count, threads=max(1, cores // count)) for count in _POWERS_OF_TWO if count <= most]
    return [*even, replace(best, instances=1, threads=max(1, cores // 2))]


def vary_batch_size(testbed: Testbed, best: Candidate) -> list[Candidate]:
    if not testbed.takes_batches:
        return []
    return [replace(best, batch_size=size) for size in _POWERS_OF_TWO if size <= testbed.concurrency]


def vary_queue_delay(testbed: Testbed, best: Candidate) -> list[Candidate]:
    return [replace(best, queue_delay_ms=delay) for delay in (1, 10)] if testbed.takes_batches else []


VARIATIONS: tuple[Variation, ...] = (vary_precision, vary_instances, vary_batch_size, vary_queue_delay)


@dataclass(frozen=True, kw_only=True)
class SearchLimits:
    p99_ms: float | None
    budget: float
    """In seconds. It also sets how long each trial is timed."""
    started: float = field(default_factory=time.monotonic)

    @property
    def is_spent(self) -> bool:
        return time.monotonic() > self.started + self.budget


class Search:
    def __init__(self, testbed: Testbed, accuracy: AccuracyCheck, limits: SearchLimits) -> None:
        self._testbed = testbed
        self._accuracy = accuracy
        self._limits = limits
        self._default = testbed.default_candidate()
        self.attempts: list[Attempt] = []
        self.notes: list[str] = []
        self.gain: Ratio | None = None

    def find_winner(self, progress: Progress) -> Candidate | None:
        """None if every candidate was rejected. The default is tried first, whatever the budget."""
        default_attempt = self._attempt(self._default)
        self.attempts.append(default_attempt)
        self._try_variations(progress)
        best = self._best()
        if best is None or best == self._default or default_attempt.rejected:
            return best
        gain = self.gain = self._against_default(best)
        if gain.low <= 1:
            self.notes.append(f"{best} was not clearly faster when measured again, so the default stays")
            best = self._default
        self.notes.append(f"the best trial against the default: {gain.text()}")
        return best

    def _try_variations(self, progress: Progress) -> None:
        for variations in VARIATIONS:
            for candidate in variations(self._testbed, self._best() or self._default):
                if self._limits.is_spent:
                    self.notes.append("the budget ended before the search did")
                    return
                if all(candidate != attempt.candidate for attempt in self.attempts):
                    progress(Task("Trying", str(candidate)), len(self.attempts), None)
                    self.attempts.append(self._attempt(candidate))

    def _best(self) -> Candidate | None:
        passing = [attempt for attempt in self.attempts if not attempt.rejected]
        return max(passing, key=lambda attempt: attempt.samples_per_second or 0).candidate if passing else None

    def _attempt(self, candidate: Candidate) -> Attempt:
        limit = self._limits.p99_ms
        try:
            with self._testbed.serving(candidate) as served:
                rate = measure_rate(served.load, seconds=min(8, self._limits.budget / 60))
                if limit is not None:
                    served.load.send_enough_for_p99()
                rejection = self._accuracy.objection(candidate, served.url)
        except ZooError as error:
            return Attempt(candidate, rejected=f"does not run here: {str(error)[:200]}")
        p50_ms = 1000 * served.load.percentile(50)
        p99 = served.load.p99()
        p99_ms = None if p99 is None else 1000 * p99
        if rejection is None and limit is not None and p99_ms is not None and p99_ms > limit:
            rejection = f"p99 is over {limit:g} ms"
        return Attempt(candidate, rate, p50_ms, p99_ms, rejection)

    def _against_default(self, best: Candidate) -> Ratio:
        default = partial(self._serve, self._default, "first")
        rival = partial(self._serve, best, "second")
        return compare(default, rival, seconds=min(20, self._limits.budget / 10))

    def _serve(self, candidate: Candidate, slot: str, resources: ExitStack) -> Timer:
        return resources.enter_context(self._testbed.serving(candidate, slot)).load.time


def measure_rate(load: RequestLoad, seconds: float) -> float:
    """Samples per second over the whole time, slow steps included."""
    (seconds_per_sample,) = take_turns([load.time], seconds)
    return 1 / statistics.mean(seconds_per_sample)
