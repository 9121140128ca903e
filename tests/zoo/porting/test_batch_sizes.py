"""A port's batch size stays open only if it is right at every size."""

from pathlib import Path

import numpy as np
import pytest
import torch

from tests.zoo.porting.operator_cases import Function
from tests.zoo.porting.samples import port_function
from zoo.jobs.port import Porting
from zoo.porting.backends import TorchToPaddle
from zoo.porting.originals import from_factory


def ported(module, *example):
    original = from_factory((module, example))
    port = TorchToPaddle(folder=Path("ported"))
    export = port(original)
    return original, port.translation.inputs[0].shape[0], export


def needs_two_rows(x):
    assert x.shape[0] > 1
    return -x


TESTED, CONSTANT, ONE_ROW = "depends on it", "by len(x)", "a single row"
FIXING = {
    "a bound": (lambda x: x if x.shape[0] < 5 else -x, TESTED),
    "a multiple": (lambda x: x if x.shape[0] % 4 else -x, TESTED),
    "some sizes": (lambda x: x if x.shape[0] in (8, 16) else -x, TESTED),
    "a whole shape": (lambda x: x if x.shape == (4, 4) else -x, TESTED),
    "a slice": (lambda x: x[:4], TESTED),
    "len": (lambda x: x / len(x), CONSTANT),
    "a constant shape": (lambda x: x + torch.ones(2, 4), CONSTANT),
    "one row": (lambda x: x if x.shape[0] > 1 else -x, ONE_ROW),
    "a shape for one row": (lambda x: x.repeat(1, 2) if x.shape[0] == 1 else -x, ONE_ROW),
    "a constant for one row": (lambda x: x * (2 if x.shape[0] == 1 else 3), ONE_ROW),
    "a step that the example does not show": (lambda x: x.clamp(max=5) if x.shape[0] == 1 else x * 1, ONE_ROW),
    "along a squeezed axis": (lambda x: x.squeeze(0).softmax(0), ONE_ROW),
    "a squeezed sum": (lambda x: x.squeeze().sum(0), ONE_ROW),
}


@pytest.mark.parametrize("case", FIXING)
def test_a_model_that_tests_the_size_keeps_the_examples(paddle, case):
    function, reason = FIXING[case]
    original, batch_size, _ = ported(Function(function), torch.rand(2, 4))
    assert batch_size == 2
    assert reason in original.why_fixed


@pytest.mark.parametrize(
    ("function", "sizes"),
    [
        (lambda x: x.sum(1, keepdim=True).squeeze(), (1, 4, 7)),
        (lambda x: x[:, :, None].squeeze().softmax(-1), (1, 4)),
        (lambda x: x.sum().squeeze(0), (1, 4)),
        (needs_two_rows, (4, 7)),
        (lambda x: x if x.numel() < 2**31 else -x, (1, 7)),
    ],
    ids=["squeeze", "along another axis", "of a number", "no single row", "a bound beyond every size"],
)
def test_it_stays_open_where_no_value_differs(paddle, function, sizes):
    original, batch_size, export = ported(Function(function), torch.rand(2, 4))
    assert batch_size == -1
    for size in sizes:
        x = np.random.default_rng(size).standard_normal((size, 4), np.float32)
        np.testing.assert_allclose(export(x)[0].ravel(), original(x)[0].ravel(), atol=1e-6)


def checks_that_both_are_as_long(x, y):
    assert x.shape[0] == y.shape[0]
    return x + y


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (checks_that_both_are_as_long, -1),
        (lambda x, y: x @ y.T if x.shape[0] == y.shape[0] else -x @ y.T, 2),
        (lambda x, y: x @ y.T if x.shape[0] > y.shape[0] else -x @ y.T, 2),
        (lambda x, y: needs_two_rows(x) @ needs_two_rows(y).T * (1 if x.shape[0] == y.shape[0] else -1), 2),
        (lambda x, y: x + y if x.shape[0] == y.shape[0] else x - y, 2),
    ],
    ids=[
        "a check",
        "a branch on equality",
        "a branch on order",
        "a branch behind a refusal",
        "a branch that broadcasts",
    ],
)
def test_a_comparison_of_two_inputs_sizes_leaves_it_open_only_as_a_check(paddle, function, expected):
    class Pair(torch.nn.Module):
        def forward(self, x, y):
            return function(x, y)

    _, batch_size, _ = ported(Pair(), torch.rand(2, 4), torch.rand(2, 4))
    assert batch_size == expected


def test_the_table_says_why_it_is_fixed():
    result = port_function("x if x.shape[0] % 2 else -x")
    [_, row] = Porting("pass", "", "torch_to_paddle", [result], [], 0, Path()).rows()
    assert row[-1] == "the batch size is the example's, since the model depends on it"
