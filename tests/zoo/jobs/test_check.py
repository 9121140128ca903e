import json
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support import ZOO, card_file, descendants, is_gone, segments_of, wait_for, write_tiny_card, zoo, zoo_json


@pytest.mark.slow
def test_the_main_job_on_the_real_weights():
    output = zoo("check", "--out", "run").stdout
    result = json.loads(Path("run/result.json").read_text())
    assert "verdict: pass" in output
    assert "smoke sample and no accuracy figure" in output
    assert result["accuracy"] is None
    assert "smoke photos rightly" in result["reason"]
    assert result["smoke"]["coffee.png"] == "espresso"
    assert [row["name"] for row in result["agreements"] if row["difference"] < 1e-4] == [
        "known answer",
        "Triton over HTTP",
        "Triton over gRPC",
    ]


@pytest.mark.slow
def test_check_with_data_beside_files_that_shadow_our_packages(tiny, photos, tmp_path):
    (tmp_path / "serving.py").write_text("raise SystemExit('shadowed')")
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints/__init__.py").write_text("raise SystemExit('shadowed')")
    result = zoo_json("check", card_file(tiny), "--data", photos)
    assert (result["verdict"], result["accuracy"]["samples"]) == ("measured", 26)
    assert "not shown: that its weights are right" in result["reason"]
    assert [timing["name"] for timing in result["timings"]] == ["DALI pipeline", "inference", "training step"]
    folder = Path(result["folder"])
    assert {path.name for path in folder.iterdir()} == {
        "result.json",
        "samples.csv",
        "logits.npy",
        "report.html",
    }
    assert json.loads((folder / "result.json").read_text())["format_version"] == 1
    report = (folder / "report.html").read_text()
    assert report.count('src="') == report.count('src="data:image/jpeg') >= 12


@pytest.mark.slow
def test_random_weights_for_imagenet_fail_on_the_smoke_photos(tmp_path):
    result = zoo_json("check", card_file(write_tiny_card(tmp_path, classes="imagenet-1k")), "--junit", "j.xml", code=1)
    assert result["reason"].startswith("it names 0 of the 5 smoke photos rightly")
    assert all(row["passed"] for row in result["agreements"])
    assert len(ElementTree.parse("j.xml").findall(".//failure")) == 1


@pytest.mark.slow
def test_a_wrong_known_answer_fails(tmp_path):
    card = write_tiny_card(tmp_path, known_answer={"seed": 1, "indices": [0], "logits": [7.0]})
    result = zoo_json("check", card_file(card), code=1)
    assert result["verdict"] == "fail"
    assert result["reason"].startswith("known answer is off by")


@pytest.mark.parametrize(
    "number",
    [
        signal.SIGINT,
        *(pytest.param(number, marks=pytest.mark.slow) for number in (signal.SIGTERM, signal.SIGKILL)),
    ],
)
def test_no_process_or_segment_outlives_an_interrupted_check(tiny, number):
    process = subprocess.Popen(
        [ZOO, "check", card_file(tiny)],
        stderr=subprocess.PIPE,
        text=True,
        # As in a terminal. A shell starts its background jobs with SIGINT ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(lambda: descendants(process.pid, "triton_python"), 120)
    family = descendants(process.pid)
    segments = segments_of(family)
    wait_for(segments, 60)  # there is none between the process that reads a model's config and the one that serves it
    process.send_signal(number)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == (-number if number == signal.SIGKILL else 130)
    wait_for(lambda: all(map(is_gone, family)), 10)
    assert not segments()
