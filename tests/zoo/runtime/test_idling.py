"""A paused worker's server must not spin into the other side's step."""

import subprocess
import sys
from pathlib import Path

from zoo.runtime import idling
from zoo.runtime.workers import Worker

SERVER = """
import time
print(flush=True)
while time.process_time() < 0.5:
    pass
open("rested", "w").close()
"""


def test_a_pause_lasts_until_a_server_in_its_own_session_rests(monkeypatch):
    monkeypatch.setattr(idling, "_MOST_SECONDS", 60)
    monkeypatch.setattr(idling, "_LOOK_SECONDS", 0.3)
    monkeypatch.setattr(idling, "_IDLE_SHARE", 0.01)  # on a busy machine it gets only a part of a core
    start = f"import subprocess; subprocess.Popen({[sys.executable, '-c', SERVER]}, stdout={subprocess.PIPE}, "
    with Worker() as worker:
        worker.call(exec, start + "start_new_session=True).stdout.readline()", {})
        worker.pause()
        assert Path("rested").exists()
