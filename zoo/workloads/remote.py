"""A workload in a worker of its own, so that two Paddle versions or two frameworks can take turns."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from zoo.runtime.workers import Worker
from zoo.workloads.catalogue import Case
from zoo.workloads.timing import Workload, time_step

_open: list[Workload] = []
_resources = ExitStack()


class RemoteWorkload:
    """Between its steps the worker is stopped, so that its spinning threads take nothing from the other side."""

    def __init__(self, worker: Worker, case: Case, stack: ExitStack, seconds: float = 600) -> None:
        self._worker, self._seconds = worker, seconds
        self.output = worker.call(_start, case, seconds=seconds)
        """What the first step returned. That step is also the warm-up."""
        stack.callback(self._close)
        worker.pause()

    def __call__(self) -> float:
        """One step's seconds per item."""
        seconds = self._worker.call(_step, seconds=self._seconds)
        self._worker.pause()
        return seconds

    def peak_bytes(self) -> int:
        return self._worker.call(peak_bytes)

    def _close(self) -> None:
        if self._worker.is_running():
            self._worker.call(_close)


def peak_bytes() -> int:
    """This process's own; getrusage would count its parent's from before the exec."""
    return 1024 * int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def _start(case: Case) -> Any:
    _open[:] = [case.open(_resources)]
    output: Any = _open[0].step()
    return None if output is None else np.array(output.numpy() if hasattr(output, "numpy") else output)


def _step() -> float:
    return time_step(_open[0]) / _open[0].items


def _close() -> None:
    _open.clear()
    _resources.close()
