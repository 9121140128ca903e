"""The whole method on a made-up noisy machine: the runs, the suspects, their second measuring, and the verdicts."""

import statistics
from collections import Counter
from itertools import count, cycle

import pytest

from tests.simulation import NoisyMachine
from zoo.bench.gates import all_standings
from zoo.bench.history.hardware import Hardware
from zoo.bench.history.measurements import Column, Measurement, Run
from zoo.bench.history.reading import History
from zoo.bench.history.records import Packages, Remeasurement, RunRecord, Settings
from zoo.bench.metrics import Metric, Row
from zoo.core.ratios import Floor
from zoo.core.timing import take_turns, typical
from zoo.jobs.bench_run.remeasuring import take_enough

ROWS = [Row(f"suite.time_{number}") for number in range(10)]
PACKAGES = Packages(paddle="3.3.1", dali=None, python="3.11.7", index=None, used={}, versions={})
HISTORIES = 60


class SimulatedHistory:
    """Every run has other code, so no suspect is spared for being the same build."""

    def __init__(self, seed, unit="seconds", keeps_code=True):
        self._unit = unit
        self._keeps_code = keeps_code
        self._machine = NoisyMachine(seed)
        self._measurements = []
        self._costs = {}
        self._commits = map(str, count())

    def run(self, first_row_costs=1.0, machine_costs=1.0):
        """Returns the standings of the run's rows."""
        self._machine.wait(10_000)
        self._machine_costs = machine_costs
        commit = next(self._commits)
        costs = self._costs[commit] = dict.fromkeys(ROWS, 1.0) | {ROWS[0]: first_row_costs}
        rounds = [{row: self._round([costs[row]], steps=4) for row in ROWS} for _ in range(3)]
        record = RunRecord(
            commit=commit,
            tree=commit,
            settings=Settings(),
            rows=list(map(str, ROWS)),
            packages={"current": PACKAGES},
            control_name="1",
            control={str(row): [each[row][1] for each in rounds] for row in ROWS},
            errors={},
        )
        hardware = Hardware("A CPU", "2", "x86_64")
        run = Run(commit=commit, date=0, column=Column("current"), machine="m", hardware=hardware, record=record)
        for row in ROWS:
            values = [each[row][0] for each in rounds]
            metric = Metric(name=row.benchmark, unit=self._unit)
            value = statistics.median(values)
            self._measurements.append(
                Measurement(run=run, row=row, metric=metric, started=0, state="measured", value=value, processes=values)
            )
        suspects = [each for each in self._standings() if each.ruling.is_suspect]
        record.remeasurements.extend(self._remeasure(each, len(suspects)) for each in suspects)
        return self._standings()

    def _standings(self):
        return all_standings(History(self._measurements, frozenset()), threshold=0.1)[-len(ROWS) :]

    def _round(self, costs, steps):
        """A value for each cost, and last the control's."""
        self._machine.wait(40)
        timers = [self._machine.process(cost * self._machine_costs) for cost in [*costs, 1.0]]
        return list(map(typical, take_turns(timers, 0, least_rounds=steps)))

    def _remeasure(self, suspect, comparisons):
        sides = suspect.reference, suspect.measurement
        again = Remeasurement(suspect=sides[1].id, reference=sides[0].id, comparisons=comparisons)

        def pairs():
            while True:
                builds = sides if self._keeps_code else [suspect.measurement] * 2
                before, after, control = self._round([self._costs[each.run.commit][each.row] for each in builds], 8)
                again.pairs.append((before, after))
                again.control.append(control)
                yield before, after

        take_enough(pairs(), sides[1].metric, Floor(0.9, comparisons), was_red=suspect.previous.is_red)
        return again


def second_runs(unit="seconds", **changes):
    histories = [SimulatedHistory(seed, unit) for seed in range(HISTORIES)]
    for history in histories:
        history.run()
    return [history.run(**changes) for history in histories]


def red_rows(standings):
    return {each.measurement.row: each.ruling.verdict for each in standings if each.is_red}


def test_unchanged_code_raises_no_alarm_and_its_intervals_hold_1():
    runs = second_runs()
    assert [red_rows(run) for run in runs] == [{}] * HISTORIES
    changes = [each.ruling.change for run in runs for each in run]
    assert statistics.fmean(each.low <= 1 <= each.high for each in changes) >= 0.95


@pytest.mark.parametrize("unit", ["seconds", "ms", "unit"])
def test_a_machine_at_half_its_speed_raises_no_alarm(unit):
    assert [red_rows(run) for run in second_runs(unit, machine_costs=2)] == [{}] * HISTORIES


def test_a_slowdown_of_a_fifth_is_caught_alone_even_on_a_faster_machine():
    outcomes = Counter(tuple(red_rows(run).items()) for run in second_runs(first_row_costs=1.2, machine_costs=0.7))
    assert outcomes[((ROWS[0], "fail"),)] >= 0.95 * HISTORIES


def test_a_creep_is_caught_by_its_fifth_step():
    for history in map(SimulatedHistory, range(15)):
        *_, fifth = (history.run(1.05**step) for step in range(6))
        assert red_rows(fifth) == {ROWS[0]: "fail"}


def test_a_large_loss_from_outside_the_kept_code_is_red_and_stays_so():
    histories = [SimulatedHistory(seed, keeps_code=False) for seed in range(HISTORIES)]
    runs = [[history.run(cost)[0].is_red for cost in (1, 2, 2)] for history in histories]
    assert runs.count([False, True, True]) >= 0.9 * HISTORIES
    assert [False, True, False] not in runs


@pytest.mark.parametrize(
    ("ratio", "was_red", "drawn"), [(1, False, 3), (0.91, False, 8), (0.91, True, 27), (0.88, False, 27)]
)
def test_only_a_loss_past_the_limit_or_a_red_row_is_worth_all_the_pairs(ratio, was_red, drawn):
    numbers = count()
    pairs = ((ratio * luck, 1) for _, luck in zip(numbers, cycle([1.08, 1 / 1.08])))
    take_enough(pairs, Metric(name="suite.time_0", unit="seconds"), Floor(0.9), was_red)
    assert next(numbers) == drawn
