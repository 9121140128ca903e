import json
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


def test_check_and_bench_work_from_an_installed_wheel(tiny, tmp_path):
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
    assert json.loads(run(tmp_path / "env/bin/zoo", "check", card_file(tiny), "--json"))["verdict"] == "measured"

    bench = [tmp_path / "env/bin/zoo", "bench", "run", "--quick", "--paddle", "current", "--select", "Known", "--json"]
    assert json.loads(run(*bench))["cells"][0]["value"] < 1e-4
    run(tmp_path / "env/bin/zoo", "bench", "report", "--site")
    assert (tmp_path / "runs/bench/html/index.html").exists()
