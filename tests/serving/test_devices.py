"""The device table, devices from outside the tree, and the GPU build on a machine without a GPU."""

import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from serving.device_table import _read, device_kinds
from serving.devices import find_device, parse_device
from serving.errors import ServingError
from tests.serving.models import gpu_configurations
from tests.support import ROOT, card_file, zoo_json

MYCHIP = """
[mychip]
backend = "cpu"
configure = "tests.planted:record_configuration"
environment = { MYCHIP_MODE = "fast", MYCHIP_LANES = "4" }
"""


@pytest.mark.parametrize("kind", [kind for kind in device_kinds() if kind != "cpu"])
def test_a_missing_device_says_what_is_missing(kind, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    with pytest.raises(ServingError, match=rf"{kind}:0 is missing: Paddle .* has no (plug-in|\w+ support)"):
        find_device(kind.upper())


@given(st.text("gpuc:01,- ", max_size=7))
def test_any_text_is_a_device_or_refused(text):
    try:
        device = parse_device(text)
    except ServingError as error:
        assert repr(text) in str(error)
    else:
        assert parse_device(str(device)) == device


def test_rocm_is_not_taken_for_cuda(paddle, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    for name in ("is_compiled_with_cuda", "is_compiled_with_rocm"):
        monkeypatch.setattr(paddle, name, lambda: True)
    monkeypatch.setattr(paddle.device.cuda, "device_count", lambda: 2)
    assert (find_device("dcu:1").paddle_name, find_device("dcu:1").is_cuda, find_device().is_cpu) == (
        "gpu:1",
        False,
        True,
    )
    with pytest.raises(ServingError, match="no CUDA support"):
        find_device("gpu")


def test_an_entry_point_adds_a_device_and_its_version_is_checked(monkeypatch):
    Path("chip-1.dist-info").mkdir()
    Path("chip-1.dist-info/METADATA").write_text("Name: chip\nVersion: 1\n")
    Path("chip-1.dist-info/entry_points.txt").write_text("[paddle_zoo.devices]\nchip = chip_table:ENTRY\n")
    Path("chip_table.py").write_text("ENTRY = {'paddle': '>=9'}")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("serving.device_table._read", _read.__wrapped__)
    with pytest.raises(ServingError, match="chip:0 needs Paddle >=9"):
        find_device("chip")


@pytest.mark.slow
def test_a_device_from_a_file_works_through_validate_and_serve(tiny, photos, monkeypatch):
    Path("devices.toml").write_text(MYCHIP)
    variables = {
        "ZOO_DEVICES": "devices.toml",
        "PYTHONPATH": ROOT,
        "MYCHIP_LOG": Path("log").absolute(),
        "MYCHIP_LANES": 8,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    assert zoo_json("validate", card_file(tiny), "--data", photos, "--device", "mychip:0")["samples"] == 26
    zoo_json("export", card_file(tiny), "r", "--device", "mychip:0", "--no-ensemble")
    with zoo.serve(repository="r") as server:
        assert zoo.validate(tiny, photos, runner=server.endpoints.url("grpc")).samples == 26
    assert Path("log").read_text() == "0 fast 8\n" * 2  # the user's own value won, also inside Triton


@pytest.mark.slow
def test_the_real_gpu_build_without_a_gpu(tiny, data):
    stack = zoo.Stack("paddlepaddle-gpu==2.6.2")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | {
        "PYTHONPATH": str(ROOT)
    }

    def run(*arguments):
        command = [stack.python(), "-m", "zoo", "check", card_file(tiny), *arguments]
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    assert "verdict: measured (shown:" in run().stdout
    assert "error: gpu:0 is missing: Paddle sees 0 devices of this kind" in run("--device", "gpu").stderr
    with stack.worker() as worker:
        worker.call(exec, f"import sys; sys.path.append({str(ROOT)!r})")
        assert worker.call(gpu_configurations, data / "paddle-files/same-net/2.6.2/inference") == {
            "gpu": (True, 1, False, False),
            "tensorrt": (True, "Half", True),
            "tuned": "shape_range_info.pbtxt",
            "rocm": (True, False),
        }
