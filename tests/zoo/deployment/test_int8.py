"""The quantiser on real programs, and what oneDNN makes of them."""

from pathlib import Path

import numpy as np
import pytest

from checkpoints.errors import ZooError
from serving.options import Options
from serving.paddle_import import import_paddle
from serving.predictor import Predictor
from tests.own_models import save_export
from zoo.deployment.int8 import quantise
from zoo.deployment.int8.choice import TOLERANCE
from zoo.models.sources import source_of
from zoo.runtime.workers import Worker

pytestmark = [pytest.mark.slow, pytest.mark.oldest]


@pytest.fixture(scope="module")
def worker():
    with Worker(mode="legacy", variables={"PYTHONPATH": str(Path(__file__).parents[3])}) as worker:
        yield worker


def noise(seed, shape, count=16):
    return np.random.default_rng(seed).standard_normal((count, *shape), np.float32)


def error_on_new_samples(export, quantised, shape):
    samples = noise(1, shape)
    expected = Predictor(export, options=Options(onednn=False))([samples])[0]
    outputs = Predictor(quantised, options=Options(precision="int8"))([samples])[0]
    return np.sqrt(np.mean((outputs - expected) ** 2)) / expected.std()


def write_built_in(card, folder):
    source = source_of(card)
    source.write_export(source.load_weights(), folder)


def chain_with_a_sensitive_layer():
    """The third convolution ignores a channel that is a thousand times as large as those that it reads."""
    paddle = import_paddle()
    paddle.seed(0)
    nn = paddle.nn
    convolutions = [nn.Conv2D(3 if place == 0 else 16, 16, 3, padding=1) for place in range(4)]
    loud, sensitive = convolutions[1].weight.numpy(), convolutions[2].weight.numpy()
    loud[0] *= 1000
    sensitive[:, 0] = 0
    convolutions[1].weight.set_value(loud)
    convolutions[2].weight.set_value(sensitive)
    chain = nn.Sequential(*(layer for convolution in convolutions for layer in (convolution, nn.ReLU())))
    return chain, convolutions[2].weight.name


def test_the_one_sensitive_layer_is_found_and_left_in_float(worker, tmp_path):
    chain, name = chain_with_a_sensitive_layer()
    save_export(chain, tmp_path / "float", [-1, 3, 16, 16])
    summary, kept = worker.call(quantise, tmp_path / "float", noise(0, (3, 16, 16)), False, tmp_path / "int8")
    assert "INT8 runs 3 of 4 layers" in summary
    assert kept.endswith(f"float32 are {name}")
    assert 1e-3 < error_on_new_samples(tmp_path / "float", tmp_path / "int8", (3, 16, 16)) < TOLERANCE


@pytest.mark.parametrize("model", ["tiny", "tiny_tsm"])
def test_a_residual_network_runs_wholly_in_int8_and_the_same_each_time(worker, request, model, tmp_path, capfd):
    """Paddle would clip each sum with a signed addend at half its range."""
    card = request.getfixturevalue(model)
    worker.call(write_built_in, card, tmp_path / "float")
    for name in ("int8", "again"):
        (summary,) = worker.call(quantise, tmp_path / "float", noise(0, card.recipe.shape), True, tmp_path / name)
    assert "100% of the multiplications" in summary
    assert 1e-3 < error_on_new_samples(tmp_path / "float", tmp_path / "int8", card.recipe.shape) < TOLERANCE / 2
    assert "quantized" not in capfd.readouterr().err
    for file in (tmp_path / "int8").iterdir():
        assert file.read_bytes() == (tmp_path / "again" / file.name).read_bytes()


def test_linear_layers_of_a_fixed_batch_size(worker, paddle, tmp_path):
    layer = paddle.nn.Sequential(paddle.nn.Linear(32, 64), paddle.nn.ReLU(), paddle.nn.Linear(64, 8))
    save_export(layer, tmp_path / "float", [16, 32])
    (summary,) = worker.call(quantise, tmp_path / "float", noise(0, (32,), 41), False, tmp_path / "int8")
    assert "INT8 runs 2 of 2 layers" in summary
    assert 1e-3 < error_on_new_samples(tmp_path / "float", tmp_path / "int8", (32,)) < TOLERANCE


def test_a_segmenter_that_ends_in_argmax(worker, paddle, tmp_path):
    class Argmax(paddle.nn.Layer):
        def forward(self, x):
            return x.argmax(1)

    paddle.seed(0)
    segmenter = paddle.nn.Sequential(paddle.nn.Conv2D(16, 19, 3), Argmax())
    save_export(segmenter, tmp_path / "float", [-1, 16, 16, 16])
    (summary,) = worker.call(quantise, tmp_path / "float", noise(0, (16, 16, 16)), False, tmp_path / "int8")
    assert "INT8 runs 1 of 1 layers" in summary


def test_a_model_with_nothing_to_quantise_is_refused(worker, paddle, tmp_path):
    save_export(paddle.nn.BatchNorm2D(3), tmp_path / "float", [-1, 3, 4, 4])
    with pytest.raises(ZooError, match="and the model has none"):
        worker.call(quantise, tmp_path / "float", noise(0, (3, 4, 4)), False, tmp_path / "int8")
    assert not (tmp_path / "int8").exists()


@pytest.mark.parametrize(("value", "fault"), [(np.nan, "samples that hold NaN"), (3e38, "outputs are not finite")])
def test_samples_that_give_no_numbers_are_not_blamed_on_onednn(worker, paddle, tmp_path, value, fault):
    ones = paddle.nn.initializer.Constant(1)
    save_export(paddle.nn.Linear(4, 4, weight_attr=ones), tmp_path / "float", [-1, 4])
    samples = noise(0, (4,))
    samples[3] = value
    with pytest.raises(ZooError, match=fault):
        worker.call(quantise, tmp_path / "float", samples, False, tmp_path / "int8")
