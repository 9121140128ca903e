"""Cases that report on the process in which they run."""

from pathlib import Path

from zoo.core.timing import Workload

_BYTES = 64 << 20


def _resident_bytes():
    return 4096 * int(Path("/proc/self/statm").read_text().split()[1])


class KeepsFreedMemory:
    def open(self, resources):
        def step():
            before = _resident_bytes()
            block = b"x" * _BYTES
            del block
            return _resident_bytes() - before > _BYTES // 2

        return Workload(step, 1)
