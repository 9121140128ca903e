"""The method of comparison, on a simulated machine whose true speeds are known."""

import math
from itertools import repeat

import numpy as np
import pytest
from scipy import stats

from tests.simulation import NoisyMachine
from zoo.core.ratios import LOOKS, Floor, compare, decide, process_pairs, speed_ratio


def pairs_on(machine, cost):
    return process_pairs(machine.side(1), machine.side(cost), seconds=0)


def test_the_ratio_is_the_geometric_mean_of_the_pairs():
    speed = speed_ratio([(2, 1), (800, 100)])
    assert (speed.ratio, speed.baseline_per_second, speed.candidate_per_second) == pytest.approx((4, 1 / 40, 1 / 10))
    alone = speed_ratio([(3, 2)])
    assert (alone.low, alone.high) == (0, math.inf)


def test_each_pair_is_of_fresh_processes_and_each_side_starts_first_in_turn():
    events = []

    def side(name, seconds):
        def start(resources):
            events.append(name)
            resources.callback(events.append, name.upper())
            return lambda: seconds

        return start

    speed = compare(side("a", 3), side("b", 2), seconds=0)
    assert "".join(events) == "abBAbaABabBA"
    assert (speed.pairs, speed.low, speed.high) == pytest.approx((3, 1.5, 1.5))


def test_the_interval_holds_the_truth_through_drift_bursts_and_unequal_processes():
    machine = NoisyMachine(seed=0)
    speeds = [compare(machine.side(1), machine.side(0.5), seconds=0) for _ in range(600)]
    assert 0.93 < np.mean([speed.low < 2 < speed.high for speed in speeds]) < 0.985


def test_at_the_very_limit_a_whole_report_errs_no_more_than_one_comparison_may():
    machine = NoisyMachine(seed=1)
    floor = Floor(0.9, comparisons=5)
    reports = [[floor.verdict(decide(pairs_on(machine, 1 / 0.9), floor)) for _ in range(5)] for _ in range(300)]
    false_alarms = sum("fail" in verdicts for verdicts in reports)
    assert stats.binomtest(false_alarms, len(reports), 0.025, "greater").pvalue > 0.05
    assert np.mean(np.equal(reports, "pass")) <= 0.025


@pytest.mark.parametrize(("cost", "verdict"), [(1, "pass"), (1.25, "fail")])
def test_a_clear_case_is_decided_early(cost, verdict):
    machine = NoisyMachine(seed=2)
    floor = Floor(0.9, comparisons=3)
    speeds = [decide(pairs_on(machine, cost), floor) for _ in range(100)]
    assert np.mean([floor.verdict(speed) == verdict for speed in speeds]) >= 0.95
    assert np.median([speed.pairs for speed in speeds]) <= 12
    assert {speed.pairs for speed in speeds} <= set(LOOKS)


def test_with_no_time_left_it_still_reaches_an_interval():
    speed = decide(repeat((3.0, 2.0)), Floor(0.9), seconds=0)
    assert (speed.pairs, speed.low, speed.high) == pytest.approx((3, 1.5, 1.5))
