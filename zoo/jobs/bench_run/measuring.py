"""The run itself: round after round through the whole suite, so that each row's processes are spread over time."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from checkpoints.errors import ZooError
from checkpoints.progress import Progress, Task
from zoo.bench.builds import Build, Discovered
from zoo.bench.history.writing import Values
from zoo.bench.metrics import Metric, Row, compile_selection
from zoo.bench.rounds import Group, Outcome, Round, groups_of, run_round, running_control
from zoo.jobs.bench_run.plan import RunPlan

_NAMES_IN_ERROR = 12


class Measured:
    """All that the rounds gave."""

    def __init__(self, rows: dict[Row, Discovered]) -> None:
        self.rows = rows
        self.control: dict[Row, list[float]] = defaultdict(list)
        self._outcomes: dict[Build, dict[Row, list[Outcome]]] = defaultdict(lambda: defaultdict(list))

    @property
    def entries(self) -> list[dict[str, Any]]:
        return list({row.benchmark: benchmark.entry for row, benchmark in self.rows.items()}.values())

    def add(self, group: Group, played: Round) -> None:
        for row in filter(self.rows.__contains__, group.rows):
            for build, outcomes in played.outcomes.items():
                self._outcomes[build][row].append(outcomes[row])
            self.control[row].append(played.control)

    def goes_on(self, build: Build, group: Group) -> bool:
        """Whether any of the group's rows has neither failed nor been skipped so far."""
        rows = filter(self.rows.__contains__, group.rows)
        return any(all(map(_is_value, self._outcomes[build][row])) for row in rows)

    def values_of(self, build: Build) -> Values:
        """One failing process fails its row."""
        values: dict[Row, list[float] | None] = {}
        for row, outcomes in self._outcomes[build].items():
            numbers = [each for each in outcomes if not isinstance(each, ZooError)]
            values[row] = None if len(numbers) < len(outcomes) else list(filter(_is_value, numbers))
        return values

    def errors_of(self, build: Build) -> dict[str, str]:
        by_row = self._outcomes[build].items()
        return {str(row): str(each) for row, outcomes in by_row for each in outcomes if isinstance(each, ZooError)}


def _is_value(outcome: Outcome) -> bool:
    return not isinstance(outcome, ZooError) and not math.isnan(outcome)


def select_rows(builds: Sequence[Build], pattern: str | None) -> dict[Row, Discovered]:
    """As in asv, the first environment says which benchmarks there are. The suite must import in all."""
    benchmarks, *_ = [build.benchmarks for build in builds]
    if not benchmarks:
        raise ZooError("the suite has no benchmark: asv looks for functions named time_*, track_*, peakmem_* or mem_*")
    rows = {row: benchmark for benchmark in benchmarks.values() for row in benchmark.metric.rows()}
    selection = compile_selection(pattern)
    selected = {row: benchmark for row, benchmark in rows.items() if selection.search(str(row))}
    if not selected:
        names = ", ".join(sorted(benchmarks)[:_NAMES_IN_ERROR])
        raise ZooError(f"--select {pattern!r} matches no benchmark; there are {names}")
    return selected


def measure_suite(builds: Sequence[Build], rows: dict[Row, Discovered], plan: RunPlan, progress: Progress) -> Measured:
    measured = Measured(rows)
    groups = groups_of(builds[0], rows)
    once = [group for group in groups if _needs_one_process(builds[0].benchmarks[group.lead.benchmark].metric)]
    repeated = [group for group in groups if group not in once]
    total = len(once) + plan.processes * len(repeated)
    done = 0
    for number in range(plan.processes):
        order = builds[::-1] if number % 2 else builds
        with running_control() as control:
            for group in repeated if number else groups:
                progress(Task("Measuring", str(group.lead)), done, total)
                if contestants := [build for build in order if measured.goes_on(build, group)]:
                    measured.add(group, run_round(contestants, group, control, plan.seconds_per_process))
                done += 1
    progress(Task("Measuring"), total, total)
    return measured


def _needs_one_process(metric: Metric) -> bool:
    """Memory hardly varies, and a suspect gets more. A value with a limit needs no interval."""
    return metric.type in ("memory", "peakmemory") or (metric.limit is not None and metric.type != "time")
