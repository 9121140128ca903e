"""Plain asv on our suite, through our plugin."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import zoo
from tests.support import ROOT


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
