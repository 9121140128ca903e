"""`zoo upgrade`."""

from pathlib import Path

import pytest

import zoo
from tests.planted import Crashing, Slowed, SlowPooling
from tests.serving.models import write_upsampling
from tests.support import ROOT, card_file, refusal, zoo_json
from zoo.bench.workloads import Inference, Loading, TrainingStep
from zoo.jobs.upgrade.slowdowns import explain_slowdown
from zoo.jobs.upgrade.speed import SlowFinding, SpeedLimits, same_speed
from zoo.jobs.upgrade.versions import VersionPair


@pytest.mark.slow
def test_a_slow_or_crashing_version_is_a_no_go(tiny, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    versions = VersionPair(zoo.Stack("current"), zoo.Stack("current"))
    limits = SpeedLimits(slowdown=0.1, budget=60)
    slow, memory = same_speed(versions, "x", Inference(tiny, 64), Slowed(tiny, 64, factor=10), limits)
    assert (slow.status, memory.status) == ("no-go", "go")
    assert isinstance(slow, SlowFinding)
    (crashed,) = same_speed(versions, "x", Inference(tiny), Crashing(), limits)
    assert (crashed.status, crashed.detail) == ("no-go", "the new version crashed: the process died of SIGABRT")


@pytest.mark.slow
@pytest.mark.parametrize("workload", [Inference, TrainingStep])
def test_a_planted_slow_operator_heads_the_table(tiny, monkeypatch, workload):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    versions = VersionPair(zoo.Stack("2.6.2"), zoo.Stack("current"))
    case = workload(tiny, 2)
    slowdown = explain_slowdown(versions, "x", case, SlowPooling(case))
    pooling, *others = slowdown.operators
    assert (pooling.operator, pooling.old_calls, pooling.new_calls) == ("pool2d", 2, 3)
    (convolution,) = [row for row in others if row.operator == "conv2d"]
    assert convolution.old_calls == convolution.new_calls > 0
    assert slowdown.rows()[1][0] == "pool2d"


def test_another_package_is_no_version():
    assert "is not a version of paddlepaddle" in refusal("upgrade", "3.3", "numpy")


def test_dali_has_no_operator_table(tiny):
    versions = VersionPair(zoo.Stack("current"), zoo.Stack("current"))
    slowdown = explain_slowdown(versions, "x", Loading(tiny), Loading(tiny))
    assert slowdown.operators == []
    assert "no Paddle operator runs" in slowdown.note


@pytest.mark.slow
def test_from_2_6_2_there_is_no_way_back_and_onednn_breaks_a_users_model(tiny, photos, monkeypatch):
    old = zoo.Stack("2.6.2")
    with old.worker() as worker:
        worker.call(exec, f"import sys; sys.path.append({str(ROOT)!r})")
        worker.call(write_upsampling, Path("mine").absolute())
    options = ["--card", card_file(tiny), "--model", "mine", "--data", photos, "--margin", 0.2]
    result = zoo_json("upgrade", "2.6.2", "current", *options, "--only", "outputs,accuracy,serving,models", code=1)
    assert (result["verdict"], result["rollback"], result["old"]) == ("no-go", False, "2.6.2")
    *fine, back, as_it_is, own = result["findings"]
    assert [finding["status"] for finding in (*fine, as_it_is)] == ["go"] * 5
    assert back["detail"] == (
        "no: model.json is a PIR program, which Paddle 2.6.2 cannot read; "
        "an export made with FLAGS_enable_pir_api=0 can"
    )
    assert "the fault is in oneDNN. Workaround: config.disable_mkldnn()" in own["detail"]
