"""Waiting for a server to leave the processor alone, before the other side of a comparison is timed."""

import os
import time
from contextlib import suppress

import psutil

_LOOK_SECONDS = 0.05
_IDLE_SHARE = 0.25
"""Of a core. The system counts processor time in steps of 10 ms."""
_MOST_SECONDS = 2


def wait_for_idle_servers(pid: int) -> None:
    """Those that the process has started in a group of their own, so that they do not stop when it does.

    OpenMP's threads spin for 0.2 s after their last work, which is longer than a batch of ResNet50 takes.
    """
    servers = []
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(ProcessLookupError):
                if os.getpgid(child.pid) != os.getpgid(pid):
                    servers.append(child)
    deadline = time.monotonic() + _MOST_SECONDS
    while servers and time.monotonic() < deadline:
        before = _processor_seconds(servers)
        time.sleep(_LOOK_SECONDS)
        if _processor_seconds(servers) - before < _IDLE_SHARE * _LOOK_SECONDS:
            return


def _processor_seconds(processes: list[psutil.Process]) -> float:
    seconds = 0.0
    for process in processes:
        with suppress(psutil.Error):
            times = process.cpu_times()
            seconds += times.user + times.system
    return seconds
