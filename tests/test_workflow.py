"""The weekly workflow's own shell steps, run against a local remote with a suite of one benchmark."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT, ZOO

WORKFLOW = yaml.safe_load((ROOT / ".github/workflows/benchmarks.yml").read_text())
STEPS = {step["name"]: step["run"] for step in WORKFLOW["jobs"]["suite"]["steps"] if "name" in step}
SMALL_RUN = "--paddle current --processes 2 --suite ../suite --code ../library.py"


def job(left_out):
    """On a fresh clone. Returns the exit code of the last step, having checked that all others pass."""
    shutil.rmtree("clone", ignore_errors=True)
    subprocess.run(["git", "clone", "--quiet", "--depth=1", Path("remote").absolute().as_uri(), "clone"], check=True)
    variables = os.environ | {"THRESHOLD": "0.1", "ACCEPT": ".", "GITHUB_STEP_SUMMARY": "../summary.md"}
    results = []
    for name, script in STEPS.items():
        if name != left_out:
            command = ["bash", "-e", "-c", script.replace(".venv/bin/zoo", ZOO).replace("--quick", SMALL_RUN)]
            folder = "clone/history" if name == "Keep the history" else "clone"
            results.append(subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True))
    assert [each.stderr for each in results[:-1] if each.returncode] == []
    return results[-1].returncode


@pytest.mark.slow
def test_a_regression_is_kept_and_published_and_fails_the_job_until_accepted():
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@localhost", "-C", "remote"]
    Path("remote").mkdir()
    Path("remote/README.md").write_text("a project")
    for command in (["init"], ["add", "."], ["commit", "-m", "a"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    Path("suite").mkdir()
    Path("suite/mine.py").write_text("import library\ndef track_cost(): return library.COST")
    Path("library.py").write_text("COST = 1")
    assert job(left_out="Accept") == 0
    Path("library.py").write_text("COST = 2")
    assert job(left_out="Accept") == 1
    assert "mine.track_cost on current fell to 0.50x" in Path("summary.md").read_text()
    assert Path("clone/history/bench/html/report.html").exists()
    assert job(left_out="Run the suite") == 0
    kept = subprocess.check_output([*git, "ls-tree", "--name-only", "benchmark-history:bench"], text=True)
    assert kept.split() == ["accepted.json", "bench.json", "code.git", "results", "runs"]
