"""A worker's crash, hang or exception is a result."""

import json
import os
import time
from pathlib import Path

import pytest

from zoo.runtime.workers import Worker, WorkerError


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


def test_a_failure_is_one_line_and_keeps_its_traceback():
    with Worker() as worker:
        with pytest.raises(WorkerError) as failed:
            worker.call(json.loads, "{")
        with pytest.raises(WorkerError) as crashed:
            worker.call(exec, "import os\ndef deep_inside(): os.abort()\ndeep_inside()", {})
    assert "\n" not in f"{failed.value} {crashed.value}"
    assert "in raw_decode" in failed.value.traceback
    assert "in deep_inside" in crashed.value.traceback
    assert (failed.value.died, crashed.value.died) == (False, True)
