"""The table of operators, old against new."""

import pytest

from zoo.bench.operator_names import common_name
from zoo.bench.operator_times import OUTSIDE, compare_profiles
from zoo.bench.profiling import OperatorCall, StepProfile


def step(*operators, outside=0):
    """Each operator is its name, the seconds of a call, and the number of calls."""
    calls = [OperatorCall(name, seconds) for name, seconds, count in operators for _ in range(count)]
    return StepProfile(outside + sum(call.seconds for call in calls), calls)


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("conv2d", ["fused_conv2d", "onednn_op.fused_conv2d", "pd_op.conv2d", "conv2d dygraph"]),
        ("conv2d_grad", ["Conv2dGradNodeFinal", "Global_Conv2dGradNodeFinal", "pd_op.conv2d_grad"]),
        ("batch_norm_grad", ["BatchNormGradNode", "Global_BatchNormGradNode"]),
        ("add", ["elementwise_add", "fused_elementwise_add", "pd_op.add_"]),
        ("gradient accumulation", ["GradNodeAccumulation", "Global_GradNodeAccumulation"]),
    ],
)
def test_the_versions_spellings_have_one_name(name, spellings):
    assert set(map(common_name, spellings)) == {name}


@pytest.mark.parametrize("calls_renamed", [50, 30])
def test_an_unknown_rename_does_not_head_the_table(calls_renamed):
    old = step(("conv2d", 2, 50), ("pool2d", 1, 2))
    new = step(("conv2d", 2, 50 - calls_renamed), ("novel", 2, calls_renamed), ("pool2d", 2, 2))
    first, *rest = compare_profiles([old], [new])
    assert (first.operator, first.old_seconds, first.new_seconds, first.added_seconds) == ("pool2d", 2, 4, 2)
    assert {row.operator: row.added_seconds for row in rest} == {"conv2d -> novel": 0, OUTSIDE: 0}


def test_a_new_operator_that_no_rename_explains_has_its_own_row():
    old = step(("conv2d", 2, 50), ("scale", 1, 2))
    new = step(("conv2d", 2, 50), ("layout", 1, 2), ("transpose", 10, 4))
    first, *rest = compare_profiles([old], [new])
    assert (first.operator, first.old_calls, first.new_calls) == ("transpose", 0, 4)
    assert "scale -> layout" in [row.operator for row in rest]


def test_time_between_the_operators_is_a_row_and_one_slow_step_is_none():
    old = [step(("conv2d", 2, 5), outside=1)] * 3
    new = [step(("conv2d", seconds, 5), outside=4) for seconds in (2, 90, 2)]
    assert [(row.operator, row.added_seconds) for row in compare_profiles(old, new)] == [(OUTSIDE, 3), ("conv2d", 0)]
