"""Before any alarm: each suspect against the build that it is held to, both in fresh processes, in turns."""

import math
from collections.abc import Iterator
from itertools import chain, count, islice, takewhile
from pathlib import Path

from checkpoints.errors import ZooError
from checkpoints.progress import Progress, Task
from zoo.bench.builds import Build, copy_built_in_suite, link_surroundings
from zoo.bench.changes import costs
from zoo.bench.gates import Standing, all_standings
from zoo.bench.history.code import check_out
from zoo.bench.history.measurements import Column, Run
from zoo.bench.history.reading import read_history
from zoo.bench.history.records import Packages, Remeasurement, RunRecord, write_record
from zoo.bench.judging import floor_of, looks_well
from zoo.bench.metrics import Metric
from zoo.bench.rounds import Outcome, groups_of, run_round, running_control
from zoo.core.ratios import LOOKS, Floor, Pair, Ratio, decide
from zoo.core.timing import Timer
from zoo.jobs.bench_run.plan import RunPlan, stack_of
from zoo.runtime.environments import CURRENT, Stack, environment_with

_LEAST_SECONDS_PER_PROCESS = 3
_PAIRS_TO_CLEAR = LOOKS[2]
"""A ratio that is within the limit after so many pairs would hardly end with its whole interval past it."""


class _SuspectError(ZooError):
    """Today's build broke."""


class Remeasurer:
    def __init__(
        self, plan: RunPlan, builds: dict[Column, Build], record: RunRecord, scratch: Path, progress: Progress
    ) -> None:
        self._plan = plan
        self._record = record
        self._scratch = scratch
        self._progress = progress
        self._today = {column.name: build for column, build in builds.items()}
        self._builds = {(record.commit, name): build for name, build in self._today.items()}

    def settle_suspects(self) -> None:
        """A result that is cleared against its level may then be a suspect against the version before."""
        while suspects := self._suspects():
            with running_control() as control:
                for done, suspect in enumerate(suspects):
                    what = f"{suspect.measurement.row} on {suspect.measurement.stack}"
                    self._progress(Task("Measuring again", what), done, len(suspects))
                    self._keep(self._remeasure(suspect, len(suspects), control))
            self._progress(Task("Measuring again"), len(suspects), len(suspects))

    def _suspects(self) -> list[Standing]:
        standings = all_standings(read_history(self._plan.folder), self._plan.threshold)
        of_this_run = [each for each in standings if each.measurement.run.commit == self._record.commit]
        return [
            each
            for each in of_this_run
            if each.ruling.is_suspect and each.reference and not each.measurement.remeasurement(each.reference)
        ]

    def _keep(self, again: Remeasurement) -> None:
        """At once, so that a run which is stopped keeps what it has found."""
        self._record = self._record.model_copy(update={"remeasurements": [*self._record.remeasurements, again]})
        write_record(self._plan.folder, self._record)

    def _remeasure(self, suspect: Standing, comparisons: int, control: Timer) -> Remeasurement:
        assert suspect.reference is not None
        metric = suspect.measurement.metric
        floor = Floor(floor_of(metric, self._plan.threshold), comparisons)
        again = Remeasurement(suspect=suspect.measurement.id, reference=suspect.reference.id, comparisons=comparisons)
        was_red = suspect.previous is not None and suspect.previous.is_red
        try:
            take_enough(self._fresh_pairs(suspect, control, again), metric, floor, was_red)
        except ZooError as error:
            outcome = {"error": str(error), "suspect_broke": isinstance(error, _SuspectError)}
            return again.model_copy(update={"pairs": [], "control": [], **outcome})
        return again

    def _fresh_pairs(self, suspect: Standing, control: Timer, again: Remeasurement) -> Iterator[Pair]:
        """The reference's value and the suspect's, without end. Each pair is also added to `again`."""
        assert suspect.reference is not None
        row = suspect.measurement.row
        candidate = self._today[suspect.measurement.stack]
        reference = self._build_of(suspect.reference.run)
        (group,) = groups_of(candidate, [row])
        seconds = max(_LEAST_SECONDS_PER_PROCESS, self._plan.seconds_per_process)
        for number in count():
            order = [candidate, reference] if number % 2 else [reference, candidate]
            played = run_round(order, group, control, seconds)
            before, after = _values(played.outcomes[reference][row], played.outcomes[candidate][row])
            _check_unkept(suspect.reference.run, reference)
            again.pairs.append((before, after))
            again.control.append(played.control)
            yield before, after

    def _build_of(self, run: Run) -> Build:
        key = run.commit, run.column.name
        if key not in self._builds:
            self._builds[key] = self._restore(run)
        return self._builds[key]

    def _restore(self, run: Run) -> Build:
        """An earlier run's code, in an environment with that run's packages."""
        settings = run.record.settings if run.record else self._plan.settings.model_copy(update={"suite": None})
        tree = self._scratch / run.commit
        if not tree.exists():
            check_out(self._plan.folder, run.commit, tree)
            if run.record is None:  # format 1 kept no suite, and ours runs on older code
                copy_built_in_suite(tree)
            link_surroundings(tree, settings)
        if run.packages is None:
            stack = stack_of(run.column, settings).newest()
            python = stack.python(self._progress)
        else:
            stack = Stack(CURRENT)  # the packages are pinned, so the suite has no version to check
            python = self._python_with(run.packages)
        return Build(python=python, tree=tree, settings=settings, stack=stack, scratch=self._scratch)

    def _python_with(self, packages: Packages) -> Path:
        """One of today's interpreters if it has the same packages, or else one that is built for them."""
        for build in self._today.values():
            _, installed = build.describe()
            if packages.versions.items() <= installed.items():
                return build.python
        name = f"{packages.paddle} as it was"
        return environment_with(name, sorted(packages.used.values()), packages.index, self._progress)


def take_enough(pairs: Iterator[Pair], metric: Metric, floor: Floor, was_red: bool) -> None:
    """Draw pairs until they decide or clear the suspect. Values without a ratio get the first look only."""

    def clears(speed: Ratio) -> bool:
        stays_within = speed.pairs >= _PAIRS_TO_CLEAR and speed.ratio >= floor.ratio
        return looks_well(speed.ratio, floor.ratio) or (stays_within and not was_red)

    first = list(islice(pairs, LOOKS[0]))
    if all(map(_has_ratio, first)):
        with_ratios = takewhile(_has_ratio, chain(first, pairs))
        as_costs = (costs(metric, [pair])[0] for pair in with_ratios)
        decide(as_costs, floor, give_up=clears)


def _has_ratio(pair: Pair) -> bool:
    return min(pair) > 0


def _values(before: Outcome, after: Outcome) -> Pair:
    if isinstance(after, ZooError):
        raise _SuspectError(str(after))
    if isinstance(before, ZooError):
        raise ZooError(f"the earlier build failed: {before}")
    if math.isnan(before) or math.isnan(after):
        raise ZooError(f"{'the earlier' if math.isnan(before) else 'this'} build skips it")
    return before, after


def _check_unkept(run: Run, restored: Build) -> None:
    """A build that loads today's edits would look as slow as today's, and so clear it."""
    recorded = run.packages.unkept if run.packages else {}
    for name, digest in restored.unkept.items():
        if recorded.get(name, digest) != digest:
            package = name.partition(".")[0]
            raise ZooError(f"{name} has changed, and the history did not keep it: name {package} with --code")
