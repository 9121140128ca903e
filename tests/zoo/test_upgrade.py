"""`zoo upgrade`, and the workers that it stands on."""

import os
import time
from pathlib import Path

import pytest

import zoo
from tests.planted import Crashing, Slowed
from tests.serving.models import write_upsampling
from tests.support import ROOT, card_file, zoo_json
from zoo.benchmarking.findings import Trial, speed
from zoo.runtime.workers import Worker, WorkerError
from zoo.workloads.catalogue import Inference


def test_a_crash_and_a_hang_are_results_and_the_worker_goes_on():
    Path("serving.py").write_text("raise SystemExit('shadowed')")
    with Worker() as worker:
        for call, kind, detail in (
            ((os.abort,), "crashed", "SIGABRT"),
            ((int, "x"), "failed", "ValueError"),
            ((time.sleep, 99), "hung", "1 s"),
        ):
            with pytest.raises(WorkerError, match=detail) as error:
                worker.call(*call, seconds=1 if kind == "hung" else 60)
            assert error.value.kind == kind
            assert worker.call(abs, -2) == 2


@pytest.mark.slow
def test_a_slow_or_crashing_version_is_a_no_go(tiny, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    trial = Trial(zoo.Stack("current"), zoo.Stack("current"), "cpu", Path())
    slow, memory = speed(trial, "x", (Inference(tiny, 64), Slowed(tiny, 64, factor=10)), 0.1, 60)
    assert (slow.status, memory.status) == ("no-go", "go")
    (crashed,) = speed(trial, "x", (Inference(tiny), Crashing()), 0.1, 60)
    assert (crashed.status, crashed.detail) == ("no-go", "the new version crashed: the process died of SIGABRT")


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
    assert "PIR program" in back["detail"]
    assert "the fault is in oneDNN. Workaround: config.disable_mkldnn()" in own["detail"]
