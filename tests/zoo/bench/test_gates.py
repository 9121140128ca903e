"""What each result is held to, on histories of made-up figures."""

import math
import subprocess

import pytest

import zoo
from tests.histories import FOLDER, RATE, declare, write_run
from tests.support import zoo_json

TIME, TRACK = "suite.time_work", "suite.track_value"


def verdicts(name, values, first_day=1):
    """Of the report after each run."""
    seen = []
    for day, value in enumerate(values, first_day):
        write_run(day, {name: value})
        seen.append(zoo.bench_report(FOLDER).verdict)
    return seen


def test_a_regression_stays_red_until_it_recovers():
    declare(TIME, **RATE)
    assert verdicts(TIME, [1 / 20, 1 / 10, 1 / 10]) == ["measured", "fail", "fail"]
    (problem,) = zoo.bench_report(FOLDER).problems
    assert problem.startswith("suite.time_work on 3.3 fell to 0.50x of its level of 1970-01-02")
    assert verdicts(TIME, [1 / 20], first_day=4) == ["measured"]
    assert "suite.time_work on 3.3 has recovered" in zoo.bench_report(FOLDER).changes


def test_accepting_moves_the_level_of_the_selected_rows_only():
    write_run(1, {TIME: 1, TRACK: 1})
    write_run(2, {TIME: 2, TRACK: 2})
    assert zoo.bench_accept(FOLDER, select="time_").accepted == ["suite.time_work on 3.3"]
    assert [gate.verdict for gate in zoo.bench_report(FOLDER).gates] == ["pass", "fail"]
    zoo.bench_accept(FOLDER)
    assert zoo.bench_report(FOLDER).verdict == "measured"
    assert verdicts(TRACK, [2, 2.5], first_day=3) == ["measured", "fail"]


def test_a_creep_is_held_to_the_level_and_not_to_the_run_before():
    assert verdicts(TRACK, [1.05**run for run in range(5)]) == ["measured"] * 3 + ["fail"] * 2


def test_a_lucky_run_does_not_raise_the_level():
    assert verdicts(TRACK, [1, 0.5, 1]) == ["measured"] * 3


def test_a_timing_that_took_no_turns_fails_only_past_the_machines_drift():
    assert verdicts(TIME, [1, 1.08, 1.25, 1.7]) == ["measured", "measured", "inconclusive", "fail"]


@pytest.mark.parametrize(
    ("old", "new"), [("3.2", "3.3"), ("3.9", "3.10"), ("3.4.0.dev20260301", "3.4.0.dev20260308"), ("3.4.0rc1", "3.4.0")]
)
def test_a_new_paddle_is_held_to_the_one_before_until_accepted(old, new):
    write_run(1, {TIME: 9}, paddle="2.6.2")
    write_run(1, {TIME: 1}, paddle=old)
    for day in (2, 3):
        write_run(day, {TIME: 3}, paddle=new)
        report = zoo.bench_report(FOLDER)
        assert (report.verdict, report.gates[-1].held_to) == ("fail", f"Paddle {old}")
        assert report.gates[-1].ratio == pytest.approx(1 / 3)
    zoo.bench_accept(FOLDER)
    assert zoo.bench_report(FOLDER).verdict == "measured"


def nightly_verdicts(costs):
    seen = []
    for day, cost in enumerate(costs, 1):
        write_run(day, {TRACK: cost}, paddle=f"3.4.0.dev202603{day:02}")
        seen.append(zoo.bench_report(FOLDER).verdict)
    return seen


@pytest.mark.parametrize(
    ("costs", "red_days"),
    [([1, 3, 3, 1], [2, 3]), ([1, 1.08, 1.08**2, 1.08**3], [3, 4]), ([1, 0.5, 1, 1, 0.5], [3, 4])],
)
def test_named_nightlies_are_held_to_their_level_and_to_the_last_sound_one(costs, red_days):
    assert [day for day, verdict in enumerate(nightly_verdicts(costs), 1) if verdict != "measured"] == red_days


def test_a_version_that_ran_first_is_held_to_an_older_one_that_comes_later():
    write_run(1, {TIME: 3}, paddle="3.3")
    for day in (2, 3):
        write_run(day, {TIME: 1}, paddle="3.2")
        write_run(day, {TIME: 3}, paddle="3.3")
        (problem,) = zoo.bench_report(FOLDER).problems
        assert problem.startswith("suite.time_work on 3.3 fell to 0.33x of Paddle 3.2")


def test_editing_a_red_benchmark_does_not_clear_it():
    assert verdicts(TRACK, [1, 2]) == ["measured", "fail"]
    declare(TRACK, version="2")
    assert verdicts(TRACK, [2, 2], first_day=3) == ["inconclusive"] * 2
    zoo.bench_accept(FOLDER)
    assert verdicts(TRACK, [2, 3], first_day=5) == ["measured", "fail"]


def test_an_acceptance_is_of_one_result_and_not_of_its_commit():
    write_run(1, {TRACK: 1})
    accepted = write_run(2, {TRACK: 2}, commit="b" * 40)
    zoo.bench_accept(FOLDER)
    accepted.unlink()
    write_run(3, {TRACK: 20}, commit="b" * 40)
    assert zoo.bench_report(FOLDER).verdict == "fail"


@pytest.mark.parametrize(
    ("entry", "values", "verdict"),
    [
        ({"better": "higher"}, [0.76, 0.30], "fail"),
        ({"better": "higher"}, [0.76, 0.90], "measured"),
        ({"better": "higher"}, [0.76, 0], "fail"),
        ({"better": "higher", "threshold": 0.005}, [0.76, 0.75], "fail"),
        ({"better": "higher", "limit": 0.7}, [0.69], "fail"),
        ({"better": "lower", "limit": 1e-4}, [1e-6, 9e-5], "measured"),
        ({}, [0.76, 0.30], "measured"),
        ({}, [0, 0], "measured"),
        ({}, [0, 3], "fail"),
        ({}, [3, 0], "measured"),
        ({}, [-2, -1], "fail"),
        ({}, [-1, -2], "measured"),
    ],
)
def test_a_tracked_value_is_judged_in_its_declared_direction(entry, values, verdict):
    declare(TRACK, **entry)
    assert verdicts(TRACK, values)[-1] == verdict


def test_a_broken_benchmark_cannot_be_accepted_while_it_still_runs():
    assert verdicts(TIME, [1, None]) == ["measured", "fail"]
    assert zoo.bench_accept(FOLDER).still_failing == ["suite.time_work on 3.3"]
    assert zoo.bench_report(FOLDER).verdict == "fail"
    write_run(3, {TRACK: 1})
    assert zoo.bench_accept(FOLDER).still_failing == ["suite.time_work on 3.3"]
    assert "if it is gone for good" in zoo.bench_report(FOLDER).reason
    zoo.bench_accept(FOLDER, select="time_work")
    assert zoo.bench_report(FOLDER).verdict == "measured"


def test_the_command_fails_where_it_could_accept_nothing():
    write_run(1, {TIME: None, TRACK: 1})
    assert zoo_json("bench", "accept", FOLDER, "--select", "time_work", code=1)["accepted"] == []
    assert zoo_json("bench", "accept", FOLDER)["accepted"] == ["suite.track_value on 3.3"]


def test_a_plain_asv_run_of_other_rows_clears_no_regression():
    assert verdicts(TIME, [1, 2, math.nan]) == ["measured", "fail", "fail"]
    assert verdicts(TRACK, [1], first_day=4) == ["fail"]


def test_machines_are_told_apart_by_hardware_alone():
    write_run(1, {TIME: 1}, machine="ci")
    write_run(2, {TIME: 2}, machine="ci", cpu="A slower CPU")
    assert zoo.bench_report(FOLDER).verdict == "measured"
    write_run(3, {TIME: 2}, machine="runner-7", os="Linux 6.8", ram="7.9GB")
    assert zoo.bench_report(FOLDER).verdict == "fail"
    assert zoo.bench_report(FOLDER, machine="ci").hardware == "A slower CPU, 2 cores"


def test_the_latest_result_is_that_of_the_newest_commit():
    """`asv run A..B` measures the newest commit first, and commits may share their date."""
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@localhost"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    for day, seconds in ((3, 1), (2, 1), (1, 2)):
        subprocess.run([*git, "commit", "--quiet", "--allow-empty", "-m", "a"], check=True)
        commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
        write_run(day, {TIME: seconds}, commit=commit)
    report = zoo.bench_report(FOLDER)
    assert (report.cells[0].value, report.verdict) == (2, "fail")
