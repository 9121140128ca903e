"""The `ort` accelerator: paddle2onnx and ONNX Runtime give Paddle's answers, or say why they cannot."""

import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest

import zoo
from checkpoints.errors import ZooError
from serving import onnx_export
from serving.devices import CPU, Device
from serving.forks import in_a_fork
from serving.lod import Value
from serving.onnx_runtime import OnnxSession
from serving.options import Options
from serving.predictor import Predictor
from serving.programs import find_program, write_names, write_scores
from serving.scores import Scores
from tests.own_models import write_classifier_export, write_detector_export
from tests.serving.legacy_programs import write_legacy, write_sums
from tests.serving.models import SHORTEST, infer, load, only_output, write_double, write_model
from tests.support import OLD_PADDLE
from zoo.core.modes import dynamic_graph
from zoo.models.sources import source_of

M = Path("m")
ORT = Options(ort=True, threads=2)
PLAIN = Options(onednn=False, threads=1)
CONFIG = (
    SHORTEST
    + """optimization { execution_accelerators {
    cpu_execution_accelerator { name: "ort" parameters { key: "cpu_threads" value: "2" } }
} }"""
)
ROWS = ([-1, 4], "float32")
MAPS = ([-1, 4, 6, 6], "float32")
needs_ort = pytest.mark.skipif(OLD_PADDLE or bool(onnx_export.lacking_packages()), reason="needs Paddle 3 and `ort`")


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def assert_same(outputs, expected):
    assert [(each.shape, each.dtype) for each in outputs] == [(each.shape, each.dtype) for each in expected]
    for ours, theirs in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5 * np.abs(theirs.astype(float)).max())


def assert_as_paddle(folder, *inputs):
    assert_same(Predictor(folder, CPU, ORT)(inputs), Predictor(folder, CPU, PLAIN)(inputs))


@needs_ort
@pytest.mark.parametrize(
    "name", ["same-net/1.8.5/inference", "same-net/2.6.2/inference", "same-net/3.0.0/inference", "uci_housing_dir"]
)
def test_exports_of_every_age_run(data, name):
    folder = data / "paddle-files" / name
    (spec,) = find_program(folder).program.inputs
    assert_as_paddle(folder, noise(*(size if size > 0 else 3 for size in spec.shape)))


@needs_ort
@pytest.mark.parametrize(("fixture", "shape"), [("tiny", (3, 3, 32, 32)), ("tiny_tsm", (3, 4, 3, 32, 32))])
def test_the_built_in_networks_run(request, fixture, shape):
    card = request.getfixturevalue(fixture)
    source_of(card).write_export(source_of(card).load_weights(), M)
    assert_as_paddle(M, noise(*shape))


@needs_ort
def test_tensors_keep_their_order_types_and_ranks_whatever_their_names(paddle):
    def function(z, ids, a):
        return [z - a, ids * 3, z, z.sum(), a > 0, z.argmax(1)]

    folder = write_model(M, function, {"z": ROWS, "ids": ([-1, 2], "int32"), "a": ROWS}) / "1"
    write_names(folder, ["a", "z", "ids"], list("uvwxyz"))
    z, ids, a = noise(4, 3).T, np.arange(6, dtype=np.int32).reshape(3, 2), noise(3, 4)
    assert_same(Predictor(folder, CPU, ORT)([z, ids, a]), function(z, ids, a))


@needs_ort
def test_attributes_that_paddle_keeps_as_doubles_are_honoured(paddle):
    def function(x):
        functional, scales = paddle.nn.functional, paddle.ones([4])
        return [
            functional.leaky_relu(x, 0.3),
            functional.softplus(x),
            functional.group_norm(x, 2, 0.3, scales, scales),
            functional.pad(x, [1, 2, 0, 1], value=0.3),
            functional.interpolate(x, scale_factor=1.5, mode="bilinear"),
            functional.adaptive_avg_pool2d(x, [5, 3]),
        ]

    assert_as_paddle(write_model(M, function, {"x": MAPS}) / "1", noise(2, 4, 6, 6))


@needs_ort
def test_operators_inside_control_flow_are_honoured(paddle):
    def function(x):
        leaky_relu = paddle.nn.functional.leaky_relu
        return [paddle.static.nn.cond(x.sum() > 0, lambda: leaky_relu(x, 0.3), lambda: leaky_relu(x, 0.6))]

    predictor = Predictor(write_model(M, function, {"x": ROWS}) / "1", CPU, ORT)
    assert_same(predictor([np.float32([[5, 1, -1, 0]])]), [np.float32([[5, 1, -0.3, 0]])])
    assert_same(predictor([np.float32([[-5, 1, -1, 0]])]), [np.float32([[-3, 1, -0.6, 0]])])


@needs_ort
@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        ("hardtanh", (0.0, 6.0), "ignores the bounds of the operator hardtanh"),
        ("adaptive_avg_pool2d", (4,), r"no uneven windows, .* pool2d of \[-1, 4, 6, 6\] to \[-1, 4, 4, 4\]"),
        ("adaptive_max_pool2d", (4,), "no uneven windows"),
    ],
)
def test_what_would_convert_wrongly_is_refused(paddle, function, arguments, cause):
    write_model(M, lambda x: [getattr(paddle.nn.functional, function)(x, *arguments)], {"x": MAPS})
    with pytest.raises(ZooError, match=cause):
        Predictor(M / "1", CPU, ORT)


@needs_ort
def test_a_legacy_programs_last_addition_is_kept():
    x, y = ("X", "x", [-1, 4], "float32", 0), ("Out", "y", [-1, 4], "float32", 0)
    write_legacy(M, [x], y, ("scale", {"scale": 1.0, "bias": 5.0, "bias_after_scale": True}))
    assert_same(Predictor(M / "1", CPU, ORT)([noise(2, 4)]), [noise(2, 4) + 5])


@needs_ort
def test_a_legacy_programs_inputs_keep_their_order():
    inputs = [("Y", "b", [-1, 4], "float32", 0), ("X", "a", [-1, 4], "float32", 0)]
    write_legacy(M, inputs, ("Out", "y", [-1, 4], "float32", 0), ("elementwise_sub", {"axis": -1}))
    assert_same(Predictor(M / "1", CPU, ORT)([noise(2, 4), 3 * noise(2, 4)]), [2 * noise(2, 4)])


@needs_ort
def test_a_classifier_of_a_fixed_batch_takes_any_rows_and_eager_tensors(paddle):
    write_scores(write_classifier_export(M, shape=(2, 3, 32, 32)), Scores(0, "probabilities"))
    pictures = noise(5, 3, 32, 32)
    predictor, expected = Predictor(M, CPU, ORT), Predictor(M, CPU, PLAIN)([pictures])
    assert_same(predictor([pictures]), expected)
    with dynamic_graph():
        assert_same(predictor([paddle.to_tensor(pictures)]), expected)


@needs_ort
def test_it_is_silent_and_leaves_nothing_behind(capfd, monkeypatch):
    folder = write_detector_export(Path("模型"))
    inputs = [noise(2, 3, 9, 7), noise(2, 2)]
    expected = Predictor(folder, CPU, PLAIN)(inputs)
    monkeypatch.setattr(tempfile, "tempdir", str(Path.cwd()))
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    before = set(Path().rglob("*"))
    capfd.readouterr()
    predictor = Predictor(folder, CPU, ORT)
    assert set(Path().rglob("*")) == before
    shutil.rmtree(folder)
    assert_same(predictor(inputs), expected)
    assert_same(in_a_fork(lambda: predictor(inputs)), expected)
    assert capfd.readouterr() == ("", "")
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


@needs_ort
@pytest.mark.parametrize("threads", [1, 3])
def test_a_fork_gets_as_many_threads_as_were_asked_for(threads):
    predictor = Predictor(write_double(M) / "1", CPU, Options(ort=True, threads=threads))

    def threads_after_a_call():
        predictor([noise(1, 4)])
        return psutil.Process().num_threads()

    assert in_a_fork(threads_after_a_call) == threads


@needs_ort
def test_the_operator_that_does_not_convert_is_named(paddle):
    write_model(M, lambda x: [paddle.tanh(paddle.digamma(paddle.exp(2 * x)) + x)], {"x": ROWS}, CONFIG)
    with pytest.raises(ZooError, match=r"^paddle2onnx cannot convert m/1/model.json: .* the operator digamma$"):
        load(M)


@needs_ort
def test_what_it_cannot_do_is_named(paddle):
    with pytest.raises(ZooError, match="no LoD, and the input x is made of sequences"):
        load(write_sums(Path("sums"), CONFIG))
    with pytest.raises(ZooError, match="no int16, the type of the output"):
        load(write_model(Path("short"), lambda x: [paddle.cast(x, "int16")], {"x": ROWS}, CONFIG))
    folder = write_double(M) / "1"
    with pytest.raises(ZooError, match="precision bfloat16 is not to be had with the ort accelerator"):
        Predictor(folder, CPU, Options(ort=True, precision="bfloat16"))
    with pytest.raises(ZooError, match="runs on a CPU, and this instance is on gpu"):
        Predictor(folder, Device("gpu"), ORT)
    predictor = Predictor(folder, CPU, ORT)
    with pytest.raises(ValueError, match="offsets cannot be given to the ort accelerator"):
        predictor.run([Value(noise(2, 4), ((0, 2),))])
    with pytest.raises(ValueError, match=r"^Got invalid dimensions for input: x .* Got: 5 Expected: 4"):
        predictor([noise(2, 5)])


@pytest.mark.oldest
def test_without_its_packages_or_paddle_3_it_is_refused(monkeypatch):
    monkeypatch.setattr(onnx_export, "PACKAGES", ("numpy", "not_installed"))
    with pytest.raises(ZooError, match="needs Paddle 3" if OLD_PADDLE else "needs not_installed: .* `ort` extra"):
        load(write_double(M, CONFIG))


@needs_ort
def test_a_wrong_conversion_gets_a_warning(monkeypatch):
    call = OnnxSession.__call__
    monkeypatch.setattr(OnnxSession, "__call__", lambda *arguments: [1.5 * call(*arguments)[0]])
    (warning,) = load(write_double(M, CONFIG)).warnings
    assert "differs from plain Paddle's; the cure is to remove the ort accelerator" in warning


@needs_ort
def test_a_size_that_only_paddle_takes_is_refused_at_load():
    with pytest.raises(ZooError, match=r"ONNX Runtime fails on the input \[\d, 5\] .* remove the ort accelerator"):
        load(write_double(M, CONFIG + 'max_batch_size: 4 input { name: "x" dims: 5 }'))


@needs_ort
def test_a_bad_index_is_the_requests_fault(paddle):
    def lookup(ids):
        return [paddle.nn.functional.embedding(ids, paddle.arange(8, dtype="float32").reshape([4, 2]))]

    model = load(write_model(M, lookup, {"ids": ([-1, 1], "int64")}, CONFIG))
    assert model.warnings == []
    assert only_output(model, ids=np.array([[2]])).tolist() == [[[4, 5]]]
    assert only_output(model, ids=np.array([[-1]])).tolist() == [[[6, 7]]]
    (refusal,) = model.answer([{"ids": np.array([[9]])}])
    assert refusal.invalid
    assert "idx=9" in refusal.reason


@needs_ort
@pytest.mark.slow
def test_it_serves_in_triton(tiny):
    folder = Path("models/net")
    source_of(tiny).write_export(source_of(tiny).load_weights(), folder / "1")
    (folder / "config.pbtxt").write_text(CONFIG + "instance_group { count: 2 kind: KIND_CPU }")
    pictures = noise(3, 3, 32, 32)
    with zoo.serve(repository=folder.parent, log=Path("log")) as server:
        outputs = infer(server.endpoints.url("http"), "net", pictures)
    assert "stalled" not in Path("log").read_text()
    assert_same(outputs, Predictor(folder / "1", CPU, PLAIN)([pictures]))
