"""Peers do the same work as we do, and `zoo tune` keeps only what is right. No test here judges a speed."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import zoo
from serving.devices import Device
from serving.options import read_options
from serving.repository import read_config
from tests.serving.models import infer
from zoo.deployment.candidates import Candidate
from zoo.deployment.export import model_config
from zoo.evaluation.known_answer import noise
from zoo.peers.engines import OnnxRuntime, OpenVino, TemporalShift
from zoo.peers.pytorch import PyTorch
from zoo.peers.readers import WholeImageDali
from zoo.peers.rows import Row, compare_row
from zoo.runtime.program import save_program
from zoo.workloads.catalogue import Inference, Loading, TrainingStep


def output(case):
    with ExitStack() as stack:
        return np.array(case.open(stack).step())


@pytest.mark.parametrize("peer", [PyTorch, OnnxRuntime, OpenVino])
def test_the_engines_give_our_logits(tiny, peer):
    np.testing.assert_allclose(
        output(peer(tiny, 2, real_weights=True)), output(Inference(tiny, 2, real_weights=True)), atol=1e-5
    )
    assert sys.modules.get("openvino_telemetry") is None


@pytest.mark.oldest
def test_the_shift_by_parts_keeps_clips_apart(tiny_tsm):
    cases = (kind(tiny_tsm, 3, real_weights=True) for kind in (TemporalShift, Inference))
    np.testing.assert_allclose(*map(output, cases), atol=1e-5)


def test_pytorch_trains_to_our_loss(tiny):
    assert output(PyTorch(tiny, 4, training=True)) == pytest.approx(output(TrainingStep(tiny, 4)), abs=1e-5)


@pytest.mark.parametrize("training", [False, True])
def test_the_loaders_give_our_pictures(training):
    ours = Loading(zoo.load_card("resnet50.a1_in1k"), training, batch_size=4)
    peers = [replace(ours, loader=name) for name in ("pillow", "opencv")] + [WholeImageDali(**vars(ours))] * (
        not training
    )
    pillow, *others = (np.abs(output(peer) - output(ours)).mean() for peer in peers)
    assert pillow < 0.03
    assert max(others) < 0.15  # OpenCV does not antialias; another picture is off by over 0.5


@pytest.mark.slow
def test_a_peer_that_disagrees_is_called_wrong(tiny):
    row = Row("x", 1e-3, Inference(tiny), {"same": Inference(tiny)}, 1e-4)
    assert compare_row(row, 0).status == "met"
    assert compare_row(replace(row, peers={"other": Inference(tiny, real_weights=True)}), 0).status == "wrong"


def test_a_tensorrt_candidate_is_a_configuration_that_the_backend_reads(tiny):
    config = Candidate("tensorrt-fp16", 2, 1, 8, 1).applied(model_config(tiny), tiny, Device("gpu", 1))
    engine = read_options(config)[0].tensorrt
    assert (engine.precision, engine.opt_shape) == ("trt_fp16", {"input": [8, 3, 32, 32]})
    assert config["instance_group"] == [{"count": 2, "kind": "KIND_GPU", "gpus": [1]}]


@pytest.mark.slow
def test_tune_rejects_what_cannot_prove_its_accuracy_and_writes_the_winner(tiny, photos, monkeypatch):
    monkeypatch.setattr("zoo.deployment.tune._stages", lambda *_: [[{"precision": "int8"}], [{"batch_size": 1}]])
    monkeypatch.setattr(
        "zoo.deployment.tune.measure_load", lambda load, _: (load.step() or 1.0, 1.0, load.percentile(99))
    )
    # oneDNN has no INT8 pooling for so small a network, so the float program stands in for the quantised one.
    monkeypatch.setattr(
        "zoo.deployment.tune.write_program", lambda card, weights, *rest: save_program(card, weights, rest[-1])
    )
    result = zoo.tune(tiny, "r", data=photos, concurrency=2)
    assert [bool(attempt.rejected) for attempt in result.attempts] == [False, True, False]
    assert result.attempts[1].rejected.startswith("accuracy check: inconclusive")  # 26 samples cannot show 1 point
    assert read_config(Path("r/tiny"))["parameters"]["precision"] == {"string_value": "float32"}
    with zoo.serve(repository="r") as server:
        assert infer(server.endpoints.url("http"), "tiny", noise(tiny, 0))[0].shape == (1, 8)
    assert zoo.tune(tiny, "none", p99_ms=0, budget=0).verdict == "fail"
    assert not Path("none").exists()
