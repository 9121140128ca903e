"""Outlives the process that started a Triton, to clear up even if that process is killed outright.

Run as a script with the server's process group, its shared-memory prefix and its work folder. It
waits until its standard input closes, which is when the owner is done or dead. Standard library only.
"""

import contextlib
import os
import shutil
import signal
import sys
import time
from pathlib import Path

SHARED_MEMORY = Path("/dev/shm")


def _members(group: int) -> bool:
    """Whether the process group has a member that is more than an unreaped exit status."""
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, found = stat.read_bytes().rpartition(b") ")[2].split()[:3]
            if int(found) == group and state != b"Z":
                return True
    return False


def clear_up(group: int, prefix: str, folder: str) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
    deadline = time.monotonic() + 10
    while _members(group) and time.monotonic() < deadline:
        time.sleep(0.02)
    for segment in SHARED_MEMORY.glob(f"{prefix}*"):
        segment.unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    clear_up(int(sys.argv[1]), sys.argv[2], sys.argv[3])
