"""oneDNN is tried where its crash is survived, and plain Paddle takes over."""

import errno
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import zoo
from checkpoints.errors import ZooError
from serving import forks, predictor
from serving.devices import CPU
from serving.forks import CrashError, in_a_fork
from serving.guard import GuardedPredictor, OneDnnError
from serving.lod import Value
from serving.options import Options
from serving.predictor import Predictor
from serving.programs import find_program
from tests.own_models import write_classifier_export
from tests.serving.models import SHORTEST, load, only_output, write_model
from tests.support import ROOT, is_gone, python, wait_for

M = Path("m")


@pytest.fixture
def paddle_3_3(paddle):
    if not paddle.__version__.startswith("3.3"):
        pytest.skip("needs the faults of Paddle 3.3's oneDNN")


@pytest.fixture
def plant(monkeypatch):
    """Gives oneDNN a fault on inputs that are 7 wide. No real model is known to crash at one size only."""

    def planted(fault):
        build, run = Predictor.__init__, Predictor.run

        def built(self, files, device, options):
            build(self, files, device, options)
            self.is_faulty = options.onednn is not False

        def ran(self, inputs):
            outputs = run(self, inputs)
            return fault(outputs) if self.is_faulty and inputs[0].array.shape[-1] == 7 else outputs

        monkeypatch.setattr(Predictor, "__init__", built)
        monkeypatch.setattr(Predictor, "run", ran)

    return planted


def crashes(outputs):
    os.kill(os.getpid(), signal.SIGSEGV)


def raises(outputs):
    raise ValueError("planted")


def is_wrong(outputs):
    return [Value(1.01 * value.array) for value in outputs]


def write_any_width(config=SHORTEST):
    return write_model(M, lambda x: [2 * x], {"x": ([-1, -1], "float32")}, config)


@pytest.mark.oldest
@pytest.mark.parametrize(
    ("fault", "words"), [(crashes, "Segmentation fault"), (raises, "planted"), (is_wrong, "differs")]
)
def test_a_fault_at_a_later_size_gets_the_right_answer_and_a_warning(plant, fault, words):
    plant(fault)
    model = load(write_any_width())
    (M / "1").rename("gone")
    assert model.warnings == []
    for _ in range(2):
        np.testing.assert_array_equal(only_output(model, x=np.ones((3, 7), np.float32)), np.full((3, 7), 2))
    (warning,) = model.warnings
    assert words in warning and 'onednn = "off"' in warning


def test_a_sample_of_zeros_does_not_hide_a_wrong_answer(plant):
    plant(is_wrong)
    zeros = 'inputs { key: "x" value { data_type: TYPE_FP32 dims: 7 zero_data: true } }'
    model = load(write_any_width(SHORTEST + f'model_warmup {{ name: "s" batch_size: 1 {zeros} }}'))
    assert only_output(model, x=np.ones((1, 7), np.float32)).tolist() == [[2] * 7]


def test_onednn_that_is_asked_for_is_not_dropped(plant):
    plant(crashes)
    model = load(write_any_width(SHORTEST + 'parameters { key: "onednn" value { string_value: "on" } }'))
    (refusal,) = model.answer([{"x": np.ones((1, 7), np.float32)}])
    assert "Segmentation fault" in refusal.reason and 'the cure is the parameter onednn = "off"' in refusal.reason
    assert (only_output(model, x=np.ones((1, 5), np.float32)).sum(), model.warnings) == (10, [])


def test_a_bad_request_does_not_turn_onednn_off(paddle):
    model = load(write_model(M, lambda x: [x @ paddle.ones([32, 1])], {"x": ([-1, -1], "float32")}))
    assert model.answer([{"x": np.ones((1, 3), np.float32)}])[0].invalid
    assert model.warnings == []


def test_a_size_that_has_passed_runs_in_this_process(monkeypatch):
    model = load(write_any_width())
    pids, fork = [], os.fork
    monkeypatch.setattr(os, "fork", lambda: pids.append(fork()) or pids[-1])
    counts = []
    for width in [*range(1, 12), 11, 11]:
        pids.clear()
        only_output(model, x=np.ones((1, width), np.float32))
        counts.append(len(pids))
    assert counts[0] == 2, "oneDNN, and plain Paddle to compare with"
    assert counts[-3:] == [1, 0, 0]


def test_a_real_crash_is_survived_without_its_workaround(paddle_3_3):
    files, warnings = find_program(write_classifier_export(M)), []
    picture = np.ones((1, 3, 32, 32), np.float32)
    guarded = GuardedPredictor(files, CPU, Options(workarounds=False), warnings.append, "SWITCH")
    expected = Predictor(files, CPU, Options(onednn=False))([picture])[0]
    np.testing.assert_array_equal(guarded.run([Value(picture)])[0].array, expected)
    assert len(warnings) == 1 and "oneDNN is off" in warnings[0]
    for demand in ({"onednn": True}, {"precision": "int8"}):
        with pytest.raises(OneDnnError, match=r"the cure is .*SWITCH"):
            GuardedPredictor(files, CPU, Options(workarounds=False, **demand), warnings.append, "SWITCH")


def test_a_real_wrong_answer_is_caught(paddle_3_3, paddle):
    """oneDNN loses the scale after a float64 product."""
    inputs = {"x": ([-1, 4], "float64"), "y": ([4, 4], "float64")}
    model = load(write_model(M, lambda x, y: [paddle.scale(x * y, 3.0)], inputs))
    assert only_output(model, x=np.ones((1, 4)), y=np.ones((4, 4))).tolist() == [[3] * 4] * 4
    assert "differs from plain Paddle's" in model.warnings[0]


@pytest.mark.slow
def test_validate_falls_back_and_records_it(paddle_3_3, photos, monkeypatch):
    export = write_classifier_export(M)
    expected = zoo.validate(export, photos, out="sound")
    monkeypatch.setattr(predictor, "_FUSE_ACTIVATIONS", ())
    result = zoo.validate(export, photos, out="crashing")
    assert (result.top1, result.top5) == (expected.top1, expected.top5)
    assert [note for note in expected.notes if "oneDNN" in note] == []
    assert len([note for note in result.notes if "onednn = false in its card" in note]) == 1


def test_a_fork_gives_back_a_result_an_error_or_its_crash():
    def refuse():
        raise ZooError("no")

    assert in_a_fork(lambda: bytes(1 << 20)) == bytes(1 << 20)
    with pytest.raises(ZooError, match="no"):
        in_a_fork(refuse)
    with pytest.raises(CrashError, match="Aborted"):
        in_a_fork(os.abort)


def test_a_fork_needs_no_exit_code():
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert in_a_fork(lambda: 7) == 7
        with pytest.raises(CrashError):
            in_a_fork(os.abort)
    finally:
        signal.signal(signal.SIGCHLD, before)


def test_a_fork_that_waits_for_ever_is_ended_and_its_work_done_here(monkeypatch, caplog):
    monkeypatch.setattr(forks, "IDLE_SECONDS", 1)
    parent = os.getpid()
    assert in_a_fork(lambda: 7 if os.getpid() == parent else time.sleep(99)) == 7
    assert "stalled" in caplog.text


def test_a_fork_ends_with_its_parent():
    code = "import time; from serving.forks import in_a_fork; in_a_fork(lambda: time.sleep(99))"
    with subprocess.Popen([sys.executable, "-c", code], cwd=ROOT) as parent:
        (child,) = wait_for(psutil.Process(parent.pid).children)
        parent.kill()
    wait_for(lambda: is_gone(child), 15)


def test_a_process_that_cannot_fork_does_the_work_itself(monkeypatch, caplog):
    def refuse():
        raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))

    monkeypatch.setattr(os, "fork", refuse)
    assert in_a_fork(os.getpid) == os.getpid()
    assert "cannot fork (Cannot allocate memory)" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("libraries", ["torch", "sklearn", "sklearn, paddle"])
def test_a_fork_computes_beside_libraries_that_change_openmp(libraries, monkeypatch):
    pytest.importorskip(libraries.split(",")[0])
    monkeypatch.delenv("KMP_INIT_AT_FORK", raising=False)
    code = f"""
        import {libraries}
        import os, sys, numpy as np
        from pathlib import Path
        from serving.forks import in_a_fork
        from serving.predictor import CPU, Options, Predictor
        predictor = Predictor(Path(sys.argv[1]), CPU, Options(threads=2))
        batch = np.ones((8, 3, 200, 200), np.float32)
        expected = predictor([batch])[0]
        process, answer = in_a_fork(lambda: (os.getpid(), predictor([batch])[0]))
        print(int(process != os.getpid() and np.allclose(answer, expected)))
    """
    assert python(code, write_classifier_export(M, shape=(-1, 3, -1, -1))) == 1


def test_a_fork_does_not_free_what_other_threads_keep():
    parent = os.getpid()

    class FatalInACopy:
        def __del__(self):
            if os.getpid() != parent:
                os._exit(1)

    local = threading.local()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: setattr(local, "value", FatalInACopy())).result()
        assert in_a_fork(lambda: 7) == 7
