"""The software and hardware that a job ran on."""

import platform
import re
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from serving.devices import core_count

_PACKAGES = (
    *("paddle-zoo", "paddlepaddle", "paddlepaddle-gpu", "nvidia-dali-cuda120", "nvidia-dali-cuda130"),
    *("nvidia-pytriton", "tritonclient", "numpy", "pillow", "opencv-python-headless", "av"),
)


def environment() -> dict[str, Any]:
    software = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            software[package] = metadata.version(package)
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    hardware = {
        "cpu": model[1] if model else platform.machine(),
        "cores": core_count(),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
    }
    paddle = sys.modules.get("paddle")
    if paddle and paddle.is_compiled_with_cuda() and (count := paddle.device.cuda.device_count()):
        hardware["gpus"] = ", ".join(paddle.device.cuda.get_device_name(index) for index in range(count))
    return {"software": software, "hardware": hardware}
