"""`zoo doctor`."""

import os
from pathlib import Path

import numpy as np
import pytest

import zoo
from tests.support import OLD_PADDLE, ROOT, card_file, refusal, zoo_json
from zoo.devices.conformance import conformance
from zoo.devices.references import affine_grid


def test_the_machine_and_what_it_lacks():
    assert zoo_json("doctor")["verdict"] == "pass"
    Path("file").touch()
    result = zoo_json("doctor", "--device", "gpu", code=1, env=os.environ | {"ZOO_CACHE": "file/cache"})
    lacking = {part["name"]: part["detail"] for part in result["parts"] if not part["ok"]}
    assert "pip install paddlepaddle-gpu" in lacking["device"]
    assert "set ZOO_CACHE" in lacking["cache"]
    assert "need --models" in refusal("doctor", "--fetch")


def test_the_reference_grid():
    corners = [affine_grid(np.eye(2, 3)[None], 2, 2, aligned)[0, 0, 1].tolist() for aligned in (True, False)]
    assert corners == [[1, -1], [0.5, -0.5]]


@pytest.mark.slow
@pytest.mark.oldest
def test_the_suite_finds_this_versions_known_failures():
    cells = [cell for cell in zoo.doctor(ops=True).ops if cell.dtype == "float32"]
    failed = {(cell.op, cell.mode) for cell in cells if cell.status != "passed"}
    known = (
        {(op, "pir") for op in ("channel_shuffle", "clip_by_norm", "affine_grid")}
        if OLD_PADDLE
        else {("sum", "legacy")}
    )
    assert known <= failed
    assert {mode for _, mode in failed} == {"pir" if OLD_PADDLE else "legacy"}, failed


@pytest.mark.slow
def test_planted_faults_get_their_names_and_a_crash_stops_nothing(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr("zoo.devices.conformance.product", lambda dtypes, layouts: [("float32", "NCHW")])
    found = {(cell.op, cell.mode): cell.status for cell in conformance(table="tests.planted:OPERATORS")}
    expected = {
        "crashes": "crashed",
        "wrong": "wrong",
        "wrong backward": "wrong",
        "raises": "failed",
        "sound": "passed",
    }
    assert {op: status for (op, mode), status in found.items() if mode == "eager"} == expected
    assert [status for (op, _), status in found.items() if op == "wrong"] == ["wrong"] * 5


@pytest.mark.slow
def test_the_model_report_says_what_was_not_tested(tiny, photos, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", "empty")
    result = zoo.doctor(models=True, cards=[card_file(tiny), "tsm.ucf101"], data=photos, out="run")
    assert list(result.models[0].states.values())[3:] == ["passed"] * 3
    assert set(result.models[1].states.values()) == {"not tested"}
    english, chinese = (Path(f"run/model_list_cpu{suffix}.md").read_text() for suffix in (".en", ""))
    assert "(n=26) | 0.0 | passed | not tested | passed | passed | passed |" in english
    assert "| PaddleCustomDevice | 未测试 |" in chinese
    assert len(result.pages) == 6
