"""The asv suite and its report."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo
from tests.support import ROOT, refusal, zoo_json

LOADER, MODEL = "loading.Pipeline.time_sample", "inference.Predictor.time_sample"
PARAMETERS = {LOADER: {"pipeline": "'image evaluation'", "loader": "'dali'"}, MODEL: {"model": "'resnet50'"}}


def write_results(paddle, run, seconds):
    """Result files as asv writes them. `seconds` per item by benchmark; None is a failure."""
    Path("b/results/m").mkdir(parents=True, exist_ok=True)
    suite = {name: {"version": "1", "unit": "seconds", "param_names": list(p)} for name, p in PARAMETERS.items()}
    Path("b/results/benchmarks.json").write_text(json.dumps(suite))
    results = {
        name: [
            [value],
            [[text] for text in PARAMETERS[name].values()],
            "1",
            run,
            [value and list(value * np.linspace(0.98, 1.02, 9))],
        ]
        for name, value in seconds.items()
    }
    columns = ["result", "params", "version", "started_at", "samples"]
    record = {"requirements": {"paddle": paddle}, "params": {"machine": "m"}, "env_vars": {}, "date": run}
    Path(f"b/results/m/{run}-{paddle}.json").write_text(
        json.dumps(record | {"result_columns": columns, "results": results})
    )


def test_versions_side_by_side_the_bottleneck_and_a_regression():
    write_results("3.3", 1, {LOADER: 0.1, MODEL: 0.04})
    write_results("2.6.2", 1, {LOADER: 0.002, MODEL: 0.05})
    report = zoo.bench_report("b")
    assert report.rows()[:2] == [
        ["benchmark", "unit", "2.6.2", "3.3"],
        ["predictor resnet50", "images/s", "20", "25 · 1.25x"],
    ]
    assert [line.split(": ")[1].split(" (")[0] for line in report.bottlenecks] == [
        "the model is the bottleneck",
        "the loader is the bottleneck",
    ]
    assert (report.verdict, len(pd.read_csv("b/report.csv"))) == ("measured", 4)
    assert "| predictor resnet50 |" in Path("b/report.md").read_text()
    write_results("3.3", 2, {LOADER: None, MODEL: 0.05})
    assert zoo_json("bench", "report", "b", code=1)["problems"] == [
        "pipeline image evaluation dali failed on 3.3",
        "predictor resnet50 on 3.3 fell to 0.80x of its previous run",
    ]


def test_a_rows_unit_and_its_bottleneck_come_from_its_parameters(monkeypatch):
    monkeypatch.setitem(PARAMETERS, LOADER, {"pipeline": "'video'", "loader": "'dali'", "device": "'gpu'"})
    monkeypatch.setitem(PARAMETERS, MODEL, {"model": "'tsm'", "batch": "2", "device": "'gpu'"})
    write_results("3.3", 1, {LOADER: 0.01, MODEL: 0.5})
    report = zoo.bench_report("b")
    assert report.rows()[1:] == [
        ["predictor tsm batch=2 device=gpu", "clips/s", "2"],
        ["pipeline video dali device=gpu", "clips/s", "100"],
    ]
    assert report.bottlenecks == [
        "3.3, TSM inference on the GPU: the model is the bottleneck (DALI gives 100/s, the model takes 2/s)"
    ]


def test_refusals():
    assert "holds no benchmark results" in refusal("bench", "report")
    Path("mine.txt").touch()
    assert "holds other files" in refusal("bench", "run", "--out", ".")
    assert "is not a version of paddlepaddle" in refusal("upgrade", "3.3", "numpy")


@pytest.mark.slow
def test_plain_asv_runs_compares_and_publishes():
    for name in ("benchmarks", "checkpoints", "serving", "zoo"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("__pycache__"))
    settings = json.loads((ROOT / "asv.conf.json").read_text()) | {"matrix": {"req": {"paddle": ["current"]}}}
    Path("asv.conf.json").write_text(json.dumps(settings))
    environment = os.environ | {"HOME": str(Path.cwd()), "ZOO_BENCH_PROFILE": "quick"}

    def run(*command):
        result = subprocess.run(command, capture_output=True, text=True, env=environment)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    commit = ("git", "-c", "user.name=a", "-c", "user.email=a@localhost", "commit", "--allow-empty", "-m", "a")
    for command in (("git", "init"), ("git", "add", "."), commit, commit):
        run(*command)
    asv = str(Path(sys.executable).with_name("asv"))
    run(asv, "machine", "--yes")
    assert "failed" not in run(asv, "run", "--quick", "--bench", "Files")
    run(asv, "continuous", "--quick", "--factor", "100", "--bench", "Files", "HEAD~", "HEAD")
    assert "Files.time_job('export')" in run(asv, "run", "--quick", "--bench", "Files", "HEAD~^!") + run(
        asv, "compare", "HEAD~", "HEAD"
    )
    run(asv, "publish")
    assert Path(".asv/html/index.html").exists()
    assert [cell.name for cell in zoo.bench_report(".asv").cells] == ["files export", "files load"]
