"""`zoo doctor`."""

import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import zoo
from tests.support import OLD_PADDLE, ROOT, card_file, refusal, zoo_json
from zoo.conformance.suite import OperatorResult
from zoo.jobs.doctor.tables import operator_fault_rows, operator_rows


def missing_parts(result):
    return {part["name"]: part["detail"] for part in result["parts"] if not part["ok"]}


def link_dependencies(name, site):
    """Link into `site` what `pip install NAME` would bring along: its dependencies and theirs, without extras."""
    for requirement in map(Requirement, metadata.requires(name) or []):
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        distribution = metadata.distribution(requirement.name)
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(distribution.locate_file(top))
        link_dependencies(requirement.name, site)


@pytest.mark.slow
def test_the_machine_and_what_it_lacks():
    assert zoo_json("doctor")["verdict"] == "pass"
    Path("file").touch()
    result = zoo_json("doctor", "--device", "gpu", code=1, env=os.environ | {"ZOO_CACHE": "file/cache"})
    missing = missing_parts(result)
    assert "pip install paddlepaddle-gpu" in missing["device"]
    assert "set ZOO_CACHE" in missing["cache"]


@pytest.mark.slow
def test_what_is_refused():
    assert "need --models" in refusal("doctor", "--fetch")
    assert "nowhere does not exist" in refusal("doctor", "--models", "--data", "nowhere")
    assert "--limit must be at least 1" in refusal("doctor", "--models", "--data", ".", "--limit", "0")
    assert "gpu:0 is missing" in refusal("doctor", "--ops", "--device", "gpu")


def test_an_install_without_extras_is_told_what_to_install(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    site = next(tmp_path.glob("bare/lib/*/site-packages"))
    link_dependencies("paddle-zoo", site)
    packages = {path.name for path in site.iterdir()}
    assert packages.isdisjoint({"scipy", "pandas", "jinja2", "psutil", "paddle", "nvidia"})

    command = [tmp_path / "bare/bin/python", "-m", "zoo", "doctor", "--json"]
    finished = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert finished.returncode == 1, finished.stderr
    result = json.loads(finished.stdout)
    missing = missing_parts(result)
    assert list(missing) == ["Paddle", "device", "DALI", "decoders", "Triton"]
    assert [detail.count("pip install '.[cpu]'") for detail in missing.values()] == [1] * 5
    assert result["reason"].startswith("Paddle is missing; device is missing; ")


def test_a_mixed_result_names_what_did_not_pass():
    results = [
        OperatorResult("conv2d", "1x1", "eager", "float32", "NCHW", "passed", ""),
        OperatorResult("conv2d", "1x1", "eager", "float32", "NHWC", "wrong", "first"),
        OperatorResult("conv2d", "1x1", "eager", "float64", "NCHW", "wrong", "second"),
        OperatorResult("relu", "", "pir", "float32", "NCHW", "unsupported", "no kernel"),
    ]
    assert operator_rows(results) == [
        ["operator", "eager", "pir"],
        ["conv2d 1x1", "passed, wrong float32 NHWC, wrong float64", "-"],
        ["relu", "-", "unsupported"],
    ]
    assert operator_fault_rows(results)[1:] == [["conv2d 1x1 NHWC", "eager", "wrong", "first"]]


@pytest.mark.slow
@pytest.mark.oldest
def test_the_suite_finds_this_versions_known_failures():
    results = [result for result in zoo.doctor(ops=True).ops if result.dtype == "float32"]
    failed = {(result.op, result.mode) for result in results if result.status != "passed"}
    if OLD_PADDLE:
        known = {("channel_shuffle", "pir"), ("clip_by_norm", "pir"), ("affine_grid", "pir")}
    else:
        known = {("sum", "legacy")}
    assert known <= failed
    assert {mode for _, mode in failed} == {mode for _, mode in known}, failed


@pytest.mark.slow
def test_the_model_report_says_what_was_not_tested(tiny, photos, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", "empty")
    result = zoo.doctor(models=True, cards=[card_file(tiny), "tsm.ucf101"], data=photos, out="run")
    cached, uncached = result.models
    assert [cached.states[step] for step in ("export", "serve", "training step")] == ["passed"] * 3
    assert set(uncached.states.values()) == {"not tested"}
    english = Path("run/model_list_cpu.en.md").read_text()
    assert "(n=26) | 0.0 | passed | not tested | passed | passed | passed |" in english
    assert "| PaddleCustomDevice | 未测试 |" in Path("run/model_list_cpu.md").read_text()
    assert len(result.pages) == 6
