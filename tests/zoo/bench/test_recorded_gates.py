"""The gates' rules that need a run's record, on runs that are made up in memory."""

import math
from dataclasses import replace

from zoo.bench.gates import all_standings
from zoo.bench.history.hardware import Hardware
from zoo.bench.history.measurements import Column, Measurement, Run
from zoo.bench.history.reading import History
from zoo.bench.history.records import Remeasurement, RunRecord, Settings
from zoo.bench.latest import latest_standings
from zoo.bench.metrics import Metric, Row


def result(day, value, *, row="time_work", paddle="3.3", cpu="A", select=None):
    """The only result of its run. NaN is a skip."""
    record = RunRecord(
        commit=str(day),
        tree=str(day),
        settings=Settings(),
        select=select,
        rows=[row],
        packages={},
        control_name="1",
        control={},
        errors={},
    )
    hardware = Hardware(cpu, "2", "x86_64")
    return Measurement(
        run=Run(commit=str(day), date=day, column=Column(paddle), machine="m", hardware=hardware, record=record),
        row=Row(row),
        metric=Metric(name=row, unit="seconds"),
        started=day,
        state="skipped" if math.isnan(value) else "measured",
        value=value,
        processes=[value] * 3,
    )


def measure_again(reference, suspect, **outcome):
    again = Remeasurement(suspect=suspect.id, reference=reference.id, comparisons=1, **outcome)
    suspect.run.record.remeasurements.append(again)


def latest(*results):
    return latest_standings(all_standings(History(list(results), frozenset()), 0.1), results[-1].run.hardware)


def test_a_new_paddle_on_new_hardware_is_held_to_the_version_before():
    old, new = result(1, 1, paddle="3.2"), result(2, 1, cpu="B")
    (standing,) = latest(old, new)
    assert (standing.reference, standing.ruling.verdict, standing.ruling.is_suspect) == (old, "inconclusive", True)
    measure_again(old, new, pairs=[(0.33, 1)] * 3)
    assert latest(old, new)[0].ruling.verdict == "fail"


def test_a_new_paddle_that_skips_what_the_one_before_ran_is_red():
    _, skipped = latest(result(1, 1, paddle="3.2"), result(2, math.nan))
    assert skipped.ruling.remark == "it ran on Paddle 3.2, and is skipped or NaN here"
    assert not any(each.is_red for each in latest(result(1, math.nan, paddle="3.2"), result(2, 1)))


def test_a_crash_while_measuring_again_fails_and_a_lost_level_is_said():
    level, suspect, other = result(1, 1), result(2, 1.08), result(3, 1.08)
    measure_again(level, suspect, error="the process died of SIGSEGV", suspect_broke=True)
    assert latest(level, suspect)[0].ruling.verdict == "fail"
    measure_again(level, other, error="its code is gone")
    ruling = latest(level, other)[0].ruling
    assert (ruling.verdict, ruling.remark) == ("pass", "it could not be measured again: its code is gone")


def test_a_whole_run_retires_the_rows_that_it_lacks_but_not_a_regression():
    def rows(*results):
        return [each.measurement.row.benchmark for each in latest(*results)]

    level, regression = result(1, 1, row="gone"), result(2, 2, row="gone")
    assert rows(level, result(3, 1)) == ["time_work"]
    assert rows(level, result(3, 1, select="work")) == ["gone", "time_work"]
    assert rows(level, regression, result(3, 1)) == ["gone", "time_work"]
    of_format_1 = [replace(each, run=replace(each.run, record=None)) for each in (level, regression)]
    assert rows(*of_format_1, result(3, 1)) == ["time_work"]
