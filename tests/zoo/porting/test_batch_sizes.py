"""A port's batch size stays open only if it is right at every size."""

from pathlib import Path

import numpy as np
import pytest
import torch

from tests.zoo.porting.operator_cases import Function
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


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.shape[0] < 5 else -x,
        lambda x: x if x.shape[0] > 1 else -x,
        lambda x: x.repeat(1, 2) if x.shape[0] == 1 else -x,
        lambda x: x if x.shape[0] % 4 else -x,
        lambda x: x if x.shape[0] in (8, 16) else -x,
        lambda x: x if x.shape == (4, 4) else -x,
        lambda x: x[:4],
    ],
    ids=["a bound", "one row", "a shape for one row", "a multiple", "some sizes", "a whole shape", "a slice"],
)
def test_a_model_that_tests_the_size_keeps_the_examples(paddle, function):
    _, batch_size, _ = ported(Function(function), torch.rand(2, 4))
    assert batch_size == 2


@pytest.mark.parametrize(
    ("function", "sizes"),
    [(lambda x: x.sum(1, keepdim=True).squeeze(), (1, 4, 7)), (needs_two_rows, (4, 7))],
    ids=["squeeze", "no single row"],
)
def test_it_stays_open_where_no_value_differs(paddle, function, sizes):
    original, batch_size, export = ported(Function(function), torch.rand(2, 4))
    assert batch_size == -1
    for size in sizes:
        x = np.random.default_rng(size).standard_normal((size, 4), np.float32)
        np.testing.assert_allclose(export(x)[0].ravel(), original(x)[0].ravel(), atol=1e-6)


def test_a_check_that_two_inputs_have_as_many_rows_leaves_it_open(paddle):
    class Pair(torch.nn.Module):
        def forward(self, x, y):
            assert x.shape[0] == y.shape[0]
            return x + y

    _, batch_size, _ = ported(Pair(), torch.rand(2, 4), torch.rand(2, 4))
    assert batch_size == -1
