"""Values that a model reads into Python are the example's only where that is right for every input."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from checkpoints.errors import ZooError
from tests.zoo.porting.samples import in_process, write_sample
from zoo.porting.backends import TorchToPaddle
from zoo.porting.originals import from_factory


class Reading(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.register_buffer("strides", torch.tensor([2.0, 3.0]))

    def forward(self, x):
        return self.function(x, self.strides)


def ported(function):
    original = from_factory((Reading(function), torch.rand(2, 4) + 1))
    port = TorchToPaddle(folder=Path("ported"))
    return original, port, port(original)


def asserts_that_all_is_finite(x, strides):
    assert x.isfinite().all(), f"of {x.shape}"
    return -x


def through_a_view(x, strides):
    kept = torch.zeros(4)
    kept[:2].copy_(x[0, :2])
    return x if kept.sum() > 0 else -x


def raises_only_after_more_work(x, strides):
    return x if x.sum() > 0 else x.view(3, -1)


def fills_a_view_with_the_batch_size(x, strides):
    kept = torch.zeros(2)
    kept[:1].fill_(x.shape[0])
    return x if kept.sum() < 5 else -x


def catches(x, strides):
    try:
        assert x.sum() > 0
    except AssertionError:
        return -x
    return x


@pytest.mark.parametrize(
    ("function", "specialised"),
    [
        (lambda x, strides: x[:, : int(strides[0])] * strides[1].item(), 2),
        (lambda x, strides: x.sin() if strides.sum() > 4 else x.cos(), 1),
        (lambda x, strides: sum(x.roll(int(step), 1) for step in strides.tolist()), 2),
        (lambda x, strides: x + torch.full((4,), torch.ops.aten._local_scalar_dense(strides[1])), 1),
        (asserts_that_all_is_finite, 1),
        (lambda x, strides: x / x.abs().max().item(), 0),
        (lambda x, strides: x * strides[(x[0, 0] > 0).long()].item(), 0),
        (lambda x, strides: x * torch.full((2,), x.max()).sum().item(), 0),
        (lambda x, strides: x * torch.ones(x[x > -5].shape[0]).sum().item(), 0),
        (lambda x, strides: x[:, x[0].argsort()] * strides[0].item(), 1),
    ],
    ids=[
        "item",
        "branch",
        "tolist",
        "aten",
        "assertion",
        "of an input",
        "looked up",
        "filled",
        "counted",
        "after a gather",
    ],
)
def test_the_port_is_right_for_other_inputs(paddle, function, specialised):
    original, _, export = ported(function)
    other = np.random.default_rng(0).standard_normal((3, 4), np.float32) - 5
    np.testing.assert_allclose(export(other)[0], original(other)[0], rtol=1e-5, atol=1e-6)
    assert original.specialised == specialised
    assert ("do not follow other weights" in Path("ported/model.py").read_text()) == bool(specialised)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, strides: x if x.sum() > 0 else -x,
        lambda x, strides: x if torch.tensor(x.max().item()) > 0 else -x,
        lambda x, strides: x if torch.rand(()) < 2 else -x,
        lambda x, strides: x if strides[(x[0, 0] > 0).long()] > 2 else -x,
        through_a_view,
        raises_only_after_more_work,
        catches,
    ],
    ids=[
        "directly",
        "through Python",
        "on chance",
        "through an index",
        "through a view",
        "not a check",
        "a caught check",
    ],
)
def test_a_branch_on_the_inputs_is_refused_by_its_line(paddle, function):
    with pytest.raises(ZooError, match=r"may depend on its inputs, first read at test_readbacks\.py:\d+"):
        ported(function)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, strides: x * torch.ones(x.shape[0]).sum().item(),
        lambda x, strides: x if torch.tensor(x.shape[0]) < 5 else -x,
        lambda x, strides: x if strides.repeat(50)[: x.shape[0]].sum() < 20 else -x,
        fills_a_view_with_the_batch_size,
    ],
    ids=["a number", "a branch", "a slice", "a view"],
)
def test_a_value_that_follows_the_batch_size_fixes_it(paddle, function):
    _, port, _ = ported(function)
    assert port.translation.inputs[0].shape == (2, 4)


def test_the_result_counts_what_was_specialised():
    stride = "L_self_modules_head_stride"
    body = f"return (L_x_ * torch.full((4,), torch.ops.aten._local_scalar_dense({stride}[0])),)"
    result = in_process(write_sample(Path("s"), body, L_x_=([1, 4], 0, 5), **{stride: ([3], 2, 1)}), timed=False)
    assert (result.status, result.specialised) == ("passed", 1)


def test_a_reference_that_draws_random_numbers_is_refused():
    with pytest.raises(ZooError, match="gives other outputs each time"):
        in_process(write_sample(Path("s"), "return (L_x_ + torch.rand(4),)", L_x_=([1, 4], 0, 5)))


def test_complex_outputs_are_refused():
    with pytest.raises(ZooError, match="returns complex numbers"):
        in_process(write_sample(Path("s"), "return (torch.fft.fft(L_x_),)", L_x_=([1, 4], 0, 5)))
