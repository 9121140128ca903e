"""Cases that need no framework, and so start quickly in a worker."""

from dataclasses import dataclass
from pathlib import Path

from zoo.bench.steady import CannotRunError
from zoo.core.timing import Workload

_BYTES = 64 << 20


def _resident_bytes():
    return 4096 * int(Path("/proc/self/statm").read_text().split()[1])


@dataclass(frozen=True)
class Constant:
    value: float | None

    def open(self, resources):
        if self.value is None:
            raise CannotRunError("it has no value")
        return Workload(lambda: self.value, 1)


class KeepsFreedMemory:
    def open(self, resources):
        def step():
            before = _resident_bytes()
            block = b"x" * _BYTES
            del block
            return _resident_bytes() - before > _BYTES // 2

        return Workload(step, 1)
