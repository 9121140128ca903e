"""Devices: how they are spelled, and whether this Paddle and this machine have them."""

import os
import re
from dataclasses import dataclass
from typing import Any

from serving.errors import ServingError
from serving.paddle_import import import_paddle


@dataclass(frozen=True)
class Device:
    kind: str = "cpu"
    index: int = 0

    def __str__(self) -> str:
        return "cpu" if self.kind == "cpu" else f"{self.kind}:{self.index}"

    def place(self) -> Any:
        paddle = import_paddle()
        return paddle.CPUPlace() if self.kind == "cpu" else paddle.CUDAPlace(self.index)

    def synchronize(self) -> None:
        """Wait for the work queued on the device, as a timing must."""
        if self.kind != "cpu":
            import_paddle().device.synchronize(str(self))


CPU = Device()


def parse_device(text: str) -> Device:
    found = re.fullmatch(r"cpu|gpu(?::(\d+))?", text.strip().lower())
    if not found:
        raise ServingError(f"unknown device {text!r}: write cpu, gpu or gpu:N")
    return Device(found[0][:3], int(found[1] or 0))


def find_device(wanted: str | Device | None = None) -> Device:
    """The wanted device, or an error that says what it lacks. None is the first GPU if any, else the CPU."""
    device = parse_device(wanted) if isinstance(wanted, str) else wanted
    if device is not None and device.kind == "cpu":
        return device
    paddle = import_paddle()
    built = paddle.is_compiled_with_cuda()
    count = paddle.device.cuda.device_count() if built else 0
    if device is None:
        # Under paddle.distributed.launch each process is told which card is its own.
        return Device("gpu", int(os.environ.get("FLAGS_selected_gpus", "0").split(",")[0])) if count else CPU  # noqa: SIM112
    if not built:
        raise ServingError(f"{device} needs a GPU build of Paddle, and {paddle.__version__} here is a CPU build")
    if device.index >= count:
        raise ServingError(f"{device} is missing: Paddle sees {count} GPUs (check the driver with nvidia-smi)")
    return device


def core_count() -> int:
    """The cores that this process may use: its affinity, capped by a container's CPU quota."""
    cores = len(os.sched_getaffinity(0))
    try:
        with open("/sys/fs/cgroup/cpu.max") as file:  # noqa: PTH123
            quota, period = map(int, file.read().split())
    except (OSError, ValueError):
        return cores
    return max(1, min(cores, quota // period))
