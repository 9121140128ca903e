"""Drawn weights on which a sample could not be judged are rescaled, and a wrong port still fails on them."""

from pathlib import Path

import pytest

from checkpoints import formats
from tests.zoo.porting.samples import in_process, write_sample
from zoo.porting.table import OPERATORS

DEPTH = 8


def network(weight_deviation, bias_deviation=0.0):
    """A pool with padding, then many layers, then a head with a bias."""
    weights = {
        f"L_self_modules_{layer}_parameters_weight_": ([8, 8, 3, 3], 0, weight_deviation) for layer in range(DEPTH)
    }
    head = {
        "L_self_modules_head_parameters_weight_": ([10, 8], 0, 1),
        "L_self_modules_head_parameters_bias_": ([10], 0, bias_deviation),
    }
    body = [
        "x = F.avg_pool2d(L_x_, 3, 1, 1)",
        *(f"x = torch.conv2d(x, {name}, None, 1, 1).relu()" for name in weights),
        f"return (F.linear(x.mean((2, 3)), {', '.join(head)}),)",
    ]
    return write_sample(Path("sample"), "\n".join(body), L_x_=([1, 8, 8, 8], 0.5, 5), **weights, **head)


@pytest.mark.parametrize(
    ("weight_deviation", "bias_deviation", "reason"),
    [
        (0.05, 0, "its outputs had a deviation of"),
        (0.05, 1, "its first layer moved its outputs by only"),
        (20, 0, "its outputs had a deviation of"),
    ],
    ids=["vanishing", "vanishing behind a bias", "exploding"],
)
def test_a_rescaled_sample_passes_and_a_planted_mistake_fails(monkeypatch, weight_deviation, bias_deviation, reason):
    sample = network(weight_deviation, bias_deviation)
    result = in_process(sample, timed=False)
    assert result.status == "passed"
    assert result.rescaled.startswith(reason)
    assert 0.1 < result.reference_deviation < 1

    monkeypatch.setitem(OPERATORS, "avg_pool2d", lambda n, x, *rest: f"F.avg_pool2d({x}, 3, 1, 1)")
    planted = in_process(sample, timed=False)
    assert (planted.status, planted.rescaled) == ("mismatch", result.rescaled)
    assert planted.causes == ("differs at aten.avg_pool2d.default",)


def test_weights_that_can_be_judged_stay_as_drawn():
    result = in_process(network(0.85), timed=False)
    assert (result.status, result.rescaled) == ("passed", "")
    weight = formats.read("out/samples/sample/model.pdparams").tensors["0.weight"]
    assert weight.std() == pytest.approx(0.2 * 0.85, rel=0.1)


def test_an_input_of_zeros_is_drawn_anew():
    weight = "L_self_modules_a_parameters_weight_"
    body = f"return (F.linear(L_x_, {weight}),)"
    result = in_process(write_sample(Path("s"), body, L_x_=([4, 8], 0, 0), **{weight: ([8, 8], 0, 1)}), timed=False)
    assert (result.status, result.rescaled) == ("passed", "its outputs had a deviation of 0")


def test_outputs_that_are_not_finite_are_rescaled():
    weight = "L_self_modules_a_parameters_weight_"
    body = f"return (F.linear(L_x_, {weight}).exp(),)"
    result = in_process(write_sample(Path("s"), body, L_x_=([4, 8], 5, 5), **{weight: ([8, 8], 50, 5)}), timed=False)
    assert (result.status, result.rescaled) == ("passed", "its outputs were not finite")


@pytest.mark.parametrize(
    ("output", "detail"),
    [("y * 1e-6", "the reference's deviation is"), ("y * 1e-6 + L_x_", "the reference's first layer moves")],
)
def test_a_sample_that_no_weights_revive_is_a_failure(output, detail):
    weight = "L_self_modules_a_parameters_weight_"
    body = f"y = F.linear(L_x_, {weight})\nreturn ({output},)"
    result = in_process(write_sample(Path("s"), body, L_x_=([4, 8], 0, 5), **{weight: ([8, 8], 0, 1)}), timed=False)
    assert (result.status, result.level) == ("too_small", None)
    assert result.detail.startswith(detail)
