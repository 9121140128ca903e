"""Runs inside each of Triton's stubs, the processes of Python models, and shows in a file that it still works.

`install_backend` copies this file beside `triton_python_backend_utils.py`, which every stub imports, and has that
module call `start`. So a model needs to do nothing for it. A model may bring its own Python: standard library only.
"""

from __future__ import annotations

import contextlib
import json
import os
import sys
import threading
import time
from pathlib import Path

FOLDER_VARIABLE = "ZOO_HEARTBEATS"
_BEAT_SECONDS = 0.5


def start() -> None:
    """Begin to beat, if this process is a stub and somebody listens."""
    folder = os.environ.get(FOLDER_VARIABLE)
    if not folder or "c_python_backend_utils" not in sys.builtin_module_names:
        return
    model_file = Path(os.fsdecode(Path("/proc/self/cmdline").read_bytes().split(b"\0")[1]))
    record = {
        "pid": os.getpid(),
        "started": start_time(os.getpid()),
        "model": model_file.parent.parent.name,
        "version": model_file.parent.name,
    }
    file = _own_file(folder)
    with contextlib.suppress(OSError):  # a full disk must not keep the model from loading
        draft = file.with_suffix(".part")
        draft.write_text(json.dumps(record))
        _beat(draft)
        draft.rename(file)
        threading.Thread(target=_keep_beating, args=(file,), name="zoo-heartbeat", daemon=True).start()


def made_progress() -> None:
    """Say that a long batch is moving on, so that it is not taken for a hang. Outside a stub this does nothing."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        with contextlib.suppress(OSError):
            _beat(_own_file(folder))


def _own_file(folder: str) -> Path:
    return Path(folder) / f"{os.getpid()}-{start_time(os.getpid())}.json"


def start_time(pid: int) -> int | None:
    """When a process began, which tells it from a later one with the same id. None if it has ended."""
    fields = status_fields(pid)
    return int(fields[19]) if fields and fields[0] not in (b"Z", b"X") else None


def status_fields(pid: int) -> list[bytes]:
    """What /proc/PID/stat gives after the process's name, or nothing if it is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
    except OSError:
        return []


def _keep_beating(file: Path) -> None:
    """A stopped process, or a call that never lets go of the interpreter, silences this thread as well."""
    while True:
        time.sleep(_BEAT_SECONDS)
        if _has_moved_on():
            with contextlib.suppress(OSError):
                _beat(file)


def _beat(file: Path) -> None:
    """The file's time is the monotonic clock's, which nobody sets and which stands while the machine sleeps."""
    now = time.monotonic_ns()
    os.utime(file, ns=(now, now))


def _has_moved_on() -> bool:
    """Whether the main thread is idle, or in another call of the model than at the last look."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    if frame is None:  # the stub waits for requests in C++
        return True
    while frame.f_back is not None:
        frame = frame.f_back
    # The frame is marked, not kept: that would keep its requests, and its address is soon another frame's.
    is_new = frame.f_trace is not _seen
    frame.f_trace = _seen
    return is_new or frame.f_code.co_name == "finalize"


def _seen(frame: object, event: str, argument: object) -> None:
    """The mark. Python calls a frame's trace function only under a debugger."""
