"""The search: change one setting at a time, and keep the best so far."""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

from checkpoints.errors import ZooError
from checkpoints.progress import Progress, Task
from serving.devices import core_count
from serving.onnx_export import lacking_packages
from zoo.bench.load.search import is_settled
from zoo.bench.load.trials import Trial
from zoo.bench.requests import TIMEOUT, RequestLoad
from zoo.core.ratios import LOOKS, Ratio, compare, speed_ratio
from zoo.core.timing import Timer, take_turns
from zoo.deployment.availability import check_precision
from zoo.deployment.candidates import Candidate
from zoo.deployment.installing import check_installable
from zoo.deployment.precision_settings import turns_onednn_off
from zoo.deployment.precisions import precisions_of
from zoo.jobs.tune.accuracy import AccuracyCheck
from zoo.jobs.tune.latency import experiment_on, highest_rate, trial_at
from zoo.jobs.tune.result import Attempt
from zoo.jobs.tune.testbed import Testbed
from zoo.runtime.idling import wait_for_idle_servers

Variation = Callable[[Testbed, Candidate], list[Candidate]]
"""From the best candidate so far to its variations in one setting."""
_POWERS_OF_TWO = [2**exponent for exponent in range(9)]
_CANDIDATES_IN_BUDGET = 12
"""Under a limit on p99, each candidate's search for its highest rate gets this part of the budget."""


def vary_precision(testbed: Testbed, best: Candidate) -> list[Candidate]:
    """ONNX Runtime, and with data by which to check them, the lower precisions."""
    has_ort = testbed.device.is_cpu and not lacking_packages()
    precisions = precisions_of(testbed.device) if testbed.dataset else ()
    return [*([replace(best, ort=True)] if has_ort else []), *(replace(best, precision=each) for each in precisions)]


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
    """The seconds for starting and timing candidates. It also sets how long each trial is timed."""


class Search:
    def __init__(self, testbed: Testbed, accuracy: AccuracyCheck, limits: SearchLimits, repository: Path) -> None:
        self._repository = repository
        self._testbed = testbed
        self._accuracy = accuracy
        self._limits = limits
        self._default = testbed.default_candidate()
        self.attempts: list[Attempt] = []
        self.undecided: set[Candidate] = set()
        """Those that held no rate within the limit on p99, and for which there was no time to try a light load."""
        self.notes: list[str] = []
        self.gain: Ratio | None = None
        self.p99_gain: Ratio | None = None
        self._seconds_of_trials = 0.0
        self._servers_for_measuring = count()

    def find_winner(self, progress: Progress) -> Candidate | None:
        """None if every candidate was rejected. The default is tried first, whatever the budget."""
        if self._testbed.device.is_cpu and (lacking := lacking_packages()):
            self.notes.append(f"ort was not tried, for lack of {' and '.join(lacking)}: they are the extra `ort`")
        default_attempt = self._try(self._default, progress)
        self._try_variations(progress)
        progress(Task("Trying", "done"), len(self.attempts), len(self.attempts))
        best = self._best()
        if best is None or best == self._default or default_attempt.rejected:
            return best
        gain = self.gain = self._against_default(best, progress)
        self.notes.append(f"the best trial against the default, at full load: {gain.text()}")
        if self._limits.p99_ms is not None:
            gain = self.p99_gain = self._p99_against_default(best, self._limits.p99_ms, progress)
            self.notes.append(f"the default's p99 over the best trial's, at that trial's rate, decides: {gain.text()}")
        if gain.low <= 1:
            self.notes.append(f"{best} was not clearly faster when measured again, so the default stays")
            return self._default
        return best

    def _try_variations(self, progress: Progress) -> None:
        """The precisions gain the most, so any budget but none at all gives each its turn."""
        untried: list[Candidate] = []
        for variations in VARIATIONS:
            for candidate in variations(self._testbed, self._best() or self._default):
                if candidate in (*untried, *(attempt.candidate for attempt in self.attempts)):
                    continue
                is_owed = variations is vary_precision and self._limits.budget > 0
                if is_owed or self._seconds_of_trials < self._limits.budget:
                    self._try(candidate, progress)
                else:
                    untried.append(candidate)
        if untried:
            tried = {attempt.candidate.arithmetic for attempt in self.attempts}
            missed = [candidate.arithmetic for candidate in untried if candidate.arithmetic not in tried]
            among = f", among them {', '.join(missed)}" if missed else ""
            self.notes.append(f"the budget ended before the search did: {len(untried)} candidates were left{among}")

    def _try(self, candidate: Candidate, progress: Progress) -> Attempt:
        progress(Task("Trying", str(candidate)), len(self.attempts), None)
        self.attempts.append(self._attempt(candidate))
        return self.attempts[-1]

    @contextmanager
    def _counted_as_trial(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self._seconds_of_trials += time.monotonic() - started

    def _prepare(self, candidate: Candidate) -> None:
        testbed, precision = self._testbed, candidate.precision
        check_precision(testbed.card, precision, testbed.device)
        if precision != "float32" and testbed.device.is_cpu and turns_onednn_off(testbed.config):
            raise ZooError(f"{precision} needs oneDNN, which the model's config.pbtxt turns off")
        check_installable(testbed.card, self._repository, precision)
        self._accuracy.prepare(precision)
        testbed.program(precision)

    def _best(self) -> Candidate | None:
        passing = [attempt for attempt in self.attempts if not attempt.rejected]
        return max(passing, key=lambda attempt: attempt.samples_per_second or 0).candidate if passing else None

    def _attempt(self, candidate: Candidate) -> Attempt:
        limit = self._limits.p99_ms
        try:
            self._prepare(candidate)
        except ZooError as error:
            return Attempt(candidate, rejected=f"not tried: {str(error)[:200]}")
        try:
            with ExitStack() as server:
                with self._counted_as_trial():
                    served = server.enter_context(self._testbed.serving(candidate))
                    if limit is None:
                        attempt = self._at_full_load(candidate, served.load)
                    else:
                        attempt = self._within_limit(candidate, served.url, limit)
                objection = self._accuracy.objection(candidate, served.url)
        except ZooError as error:
            return Attempt(candidate, rejected=f"does not run here: {str(error)[:200]}")
        if objection:
            self.undecided.discard(candidate)
        return replace(attempt, rejected=objection or attempt.rejected)

    def _at_full_load(self, candidate: Candidate, load: RequestLoad) -> Attempt:
        rate = measure_rate(load, seconds=min(8, self._limits.budget / 60))
        p99 = load.p99()
        return Attempt(candidate, rate, 1000 * load.percentile(50), None if p99 is None else 1000 * p99)

    def _within_limit(self, candidate: Candidate, url: str, limit: float) -> Attempt:
        with experiment_on(self._testbed, url, limit, self._limits.budget / _CANDIDATES_IN_BUDGET) as experiment:
            found = highest_rate(experiment)
        rows = self._testbed.request_rows
        if found.held:
            return Attempt(candidate, found.held.rate * rows, found.held.p50, found.held.p99)
        trial = found.failed
        if trial is None:
            return Attempt(candidate, rejected="it answers no burst of requests")
        if not trial.errors and not is_settled(experiment, trial):
            self.undecided.add(candidate)
        return Attempt(candidate, trial.rate * rows, trial.p50, trial.p99, _why_not_held(trial, limit))

    def _p99_against_default(self, best: Candidate, limit: float, progress: Progress) -> Ratio:
        """Both get the rate that the best one held, each time on a fresh server."""
        held = next(attempt.samples_per_second for attempt in self.attempts if attempt.candidate == best)
        assert held is not None
        rate = held / self._testbed.request_rows
        seconds = min(5, self._limits.budget / 60)

        def p99_seconds(candidate: Candidate) -> float:
            self._tell_of_measuring(candidate, progress)
            with (
                self._testbed.serving(candidate) as served,
                experiment_on(self._testbed, served.url, limit, seconds) as experiment,
            ):
                trial = trial_at(experiment, rate)
            milliseconds = trial.p99 or trial.slowest  # an overloaded trial may end without a p99
            # A refused request has no latency, so refusing must not pass for being quick.
            return TIMEOUT if trial.errors or milliseconds is None else milliseconds / 1000

        pairs = []
        for number in range(LOOKS[0]):
            order = (best, self._default) if number % 2 else (self._default, best)
            p99s = {candidate: p99_seconds(candidate) for candidate in order}
            pairs.append((p99s[self._default], p99s[best]))
        return speed_ratio(pairs)

    def _against_default(self, best: Candidate, progress: Progress) -> Ratio:
        default = partial(self._serve, self._default, "first", progress)
        rival = partial(self._serve, best, "second", progress)
        return compare(default, rival, seconds=min(20, self._limits.budget / 10))

    def _serve(self, candidate: Candidate, slot: str, progress: Progress, resources: ExitStack) -> Timer:
        self._tell_of_measuring(candidate, progress)
        load = resources.enter_context(self._testbed.serving(candidate, slot)).load

        def time_alone() -> float:
            wait_for_idle_servers(os.getpid())
            return load.time()

        return time_alone

    def _tell_of_measuring(self, candidate: Candidate, progress: Progress) -> None:
        progress(Task("Measuring again", str(candidate)), next(self._servers_for_measuring), None)


def _why_not_held(trial: Trial, limit: float) -> str:
    if trial.errors:
        return "requests fail under load"
    if trial.status == "generator late":
        return "the load generator cannot keep up"
    if trial.p99 is not None and trial.p99 <= limit:
        return "it falls behind"
    return f"p99 is over {limit:g} ms"


def measure_rate(load: RequestLoad, seconds: float) -> float:
    """Samples per second over the whole time, slow steps included."""
    (seconds_per_sample,) = take_turns([load.time], seconds)
    return 1 / statistics.mean(seconds_per_sample)
