import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support import ROOT, card_file

pytestmark = pytest.mark.slow
BIN = Path(sys.executable).parent


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_check_passes_from_an_installed_wheel(tiny, tmp_path):
    run(BIN / "uv", "build", "--wheel", "--out-dir", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    python = tmp_path / "env/bin/python"
    run(BIN / "uv", "pip", "install", "--python", python, "--no-deps", *tmp_path.glob("*.whl"))
    # This environment's dependencies, without the path file that leads to the checkout.
    site = next(tmp_path.glob("env/lib/*/site-packages"))
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import zoo; print(zoo.__file__)").startswith(str(site))
    assert (site / "zoo/_benchmarks/training.py").exists()
    assert not (site / "benchmarks").exists()
    assert json.loads(run(tmp_path / "env/bin/zoo", "check", card_file(tiny), "--json"))["verdict"] == "pass"


def test_asv_runs_the_benchmarks(tmp_path):
    settings = json.loads((ROOT / "asv.conf.json").read_text())
    settings |= {"repo": str(ROOT), "benchmark_dir": str(ROOT / "benchmarks")}
    Path("asv.conf.json").write_text(json.dumps(settings))
    environment = os.environ | {"HOME": str(tmp_path)}
    run(BIN / "asv", "machine", "--yes", env=environment)
    output = run(BIN / "asv", "run", "--python=same", "--quick", "--show-stderr", env=environment)
    assert "ImageEvaluation.time_batch" in output
    assert "ResNet50Training.time_step" in output
    assert "failed" not in output
