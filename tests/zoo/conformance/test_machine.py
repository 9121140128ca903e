"""The parts of a machine, and the device that comes of them."""

from pathlib import Path

import pytest

from checkpoints.errors import ZooError
from serving.devices import Device
from zoo.conformance.machine import examine

TABLE = """
[mychip]
backend = "cpu"
driver_command = ["false"]
environment = { MYCHIP_MODE = "fast", MYCHIP_LANES = "4" }
"""


def test_a_device_of_the_users_own(monkeypatch):
    table = Path("devices.toml").absolute()
    table.write_text(TABLE)
    monkeypatch.setenv("ZOO_DEVICES", str(table))
    monkeypatch.setenv("MYCHIP_LANES", "8")
    machine = examine("mychip")
    assert machine.working_device() == Device("mychip", 0)
    assert machine.device_part.detail.startswith("mychip:0, MYCHIP_LANES=8 (yours); known kinds: cpu, ")
    missing = {part.name: part.detail for part in machine.parts if not part.ok}
    assert missing == {"driver": "false gives nothing: install the driver"}


def test_a_paddle_that_crashes_on_import_is_a_missing_part(monkeypatch, tmp_path):
    Path("paddle.py").write_text("import os; os.abort()")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    machine = examine("cpu")
    assert [part.name for part in machine.parts if not part.ok] == ["Paddle"]
    with pytest.raises(ZooError, match="died of SIGABRT: pip install"):
        machine.working_device()
