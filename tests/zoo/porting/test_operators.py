"""Every operator that can be ported against PyTorch, as a layer and as an export, at two batch sizes."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from checkpoints.errors import ZooError
from tests.zoo.porting.operator_cases import CASES, Function, each, random_numbers, shifted
from zoo.porting.backends import Nope, TorchToPaddle
from zoo.porting.originals import from_factory
from zoo.porting.table import OPERATORS
from zoo.porting.translate import operator_name

ALL_CASES = [*CASES.values(), [random_numbers]]
ABOUT_MEMORY = {"resize_", "sym_is_contiguous", "sym_storage_offset", "sym_stride"}
"""Core ATen operators on a tensor's layout in memory, which a port does not keep."""


def original_of(function, *layers, example=None):
    torch.manual_seed(0)
    module = Function(function, *(layer() for layer in layers))
    return from_factory((module, torch.randn(2, 4, 6, 6) if example is None else example))


def ported(function, *layers, example=None):
    original = original_of(function, *layers, example=example)
    port = TorchToPaddle(folder=Path("ported"))
    return original, port, port(original)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow if name.startswith("more") else ()) for name in CASES]
)
def test_against_pytorch(paddle, name):
    original, port, _ = ported(*CASES[name])
    assert port.translation.inputs[0].shape[0] == -1
    for size in (2, 3):
        x = np.random.default_rng(size).standard_normal((size, 4, 6, 6), np.float32)
        for runnable in (Nope()(port.layer), port.predictor(onednn=False)):
            for place, (found, expected) in enumerate(zip(runnable(x), original(x), strict=True)):
                np.testing.assert_allclose(
                    found.astype(float), expected.astype(float), rtol=2e-5, atol=2e-5, err_msg=f"output {place}"
                )
                assert (found.shape, found.dtype) == (expected.shape, expected.dtype), place


@pytest.mark.slow
def test_the_cases_cover_the_whole_table():
    nodes = [node for case in ALL_CASES for node in original_of(*case).exported().graph.nodes]
    assert set(OPERATORS) - {operator_name(node.target) for node in nodes} == set()


def test_the_cases_cover_core_aten():
    """All of it that a model in evaluation can use."""
    seen = {"sym_size", "_native_batch_norm_legit_no_training"}  # an export makes these of .size() and batch_norm

    class Dispatched(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            seen.add(operator_name(operator).removesuffix("_"))  # an export makes in-place operators functional
            return operator(*args, **(kwargs or {}))

    class Called(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.add(function.__name__)
            return function(*args, **(kwargs or {}))

    for case in ALL_CASES:
        original = original_of(*case)
        with Dispatched(), Called():
            original(*original.inputs)

    names = {name.removeprefix("aten::").partition(".")[0] for name in torch._C._dispatch_get_all_op_names()}
    packets = [getattr(torch.ops.aten, name) for name in names if hasattr(torch.ops.aten, name)]
    core = {
        operator_name(packet)
        for packet in packets
        if any(torch.Tag.core in getattr(packet, overload).tags for overload in packet.overloads())
    }
    assert len(core) > 140
    assert {name for name in core - seen - ABOUT_MEMORY if not name.endswith("_backward")} == set()


def test_random_numbers_are_of_their_kind(paddle):
    _, _, export = ported(random_numbers)
    uniform, normal, permutation = export(np.zeros((2, 4, 6, 6), np.float32))
    assert 0 <= uniform.min() < uniform.max() < 1
    assert normal.std() > 0
    assert sorted(permutation[0, 0, 0]) == list(range(6))


def test_sums_of_millions_of_values_keep_their_digits(paddle):
    def norms(x):
        return [F.group_norm(x, 1), F.layer_norm(x, x.shape[1:]), *(x - f(x) for f in (torch.mean, torch.var))]

    original, port, _ = ported(norms, example=torch.rand(1, 4, 2**20) + 1)
    for runnable in (Nope()(port.layer), port.predictor(onednn=False)):
        np.testing.assert_allclose(runnable(*original.inputs), original(*original.inputs), atol=2e-5)


def test_a_use_that_needs_the_batch_size_gets_the_examples(paddle):
    original, port, export = ported(lambda x: x.var(0))
    assert port.translation.inputs[0].shape == (2, 4, 6, 6)
    np.testing.assert_allclose(export(*original.inputs)[0], original(*original.inputs)[0], atol=1e-5)


def test_an_operator_of_the_table_stays_whole_beside_one_that_is_lowered(paddle):
    ported(lambda x, linear: F.softplus(F.layer_norm(linear(x), [6])), lambda: nn.Linear(6, 6))
    source = Path("ported/model.py").read_text()
    assert "transpose_y=True" in source and "F.layer_norm(" in source and "log1p" in source


def square_linear():
    layer = nn.Linear(2, 2, bias=False)
    layer.weight.data = torch.tensor([[1.0, 2], [3, 4]])
    return layer


@pytest.mark.parametrize(
    ("case", "given", "expected"),
    [
        ([each, square_linear], [[1, 0]], [[[1, 3]]]),
        ([lambda x: F.avg_pool2d(x, 3, 2, 1)], [[[[1, 1], [1, 1]]]], [[[[[4 / 9]]]]]),
        ([lambda x: x.max(1)], [[5, 7]], [[7], [1]]),
        ([lambda x: x.split(2, 1)], [[0, 1, 2, 3, 4, 5]], [[[0, 1]], [[2, 3]], [[4, 5]]]),
        ([shifted], [[[1, 1, 1], [2, 2, 2]]], [[[[2, 0, 1], [0, 1, 2]]]]),
    ],
    ids=["linear", "average pool", "max", "split", "shift"],
)
def test_mistakes_that_keep_every_shape(paddle, case, given, expected):
    original, _, export = ported(*case, example=torch.tensor(given, dtype=torch.float32))
    np.testing.assert_allclose(export(*original.inputs), expected, rtol=1e-6)


def test_batch_norms_momentum_is_the_weight_of_the_old_value(paddle):
    _, port, _ = ported(each, lambda: nn.BatchNorm2d(4, momentum=0.25))
    assert "momentum=0.75" in Path("ported/model.py").read_text()
    assert "layers.0.running_var" in port.layer.state_dict()


def test_all_unsupported_operators_are_named_at_once(paddle):
    with pytest.raises(ZooError) as error:
        ported(lambda x: (x.lgamma().lgamma(), x.mode()[0], F.avg_pool2d(x, 4, ceil_mode=True, divisor_override=2)))
    assert str(error.value) == (
        "unsupported: aten.avg_pool2d with divisor_override in ceil mode (1x), aten.lgamma (2x), aten.mode (1x)"
    )
