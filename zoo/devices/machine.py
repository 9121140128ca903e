"""`zoo doctor`: what this machine has, and what to install for what it lacks. It needs none of the extras itself."""

import os
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from checkpoints.download import cache_folder
from checkpoints.errors import ZooError
from serving.device_table import DeviceKind, device_kinds
from serving.devices import device_count, find_device, parse_device, prepare_device
from serving.installation import find_installation
from serving.paddle_import import import_paddle
from zoo.runtime.workers import Worker

_EXTRA = "pip install '.[cpu]', or '.[gpu]'"
_DECODERS = {"H.264": "h264", "HEVC": "hevc", "MPEG-4": "mpeg4", "VP9": "vp9", "AV1": "libdav1d"}
_LEAST_BYTES = 512 << 20


@dataclass(frozen=True)
class Part:
    name: str
    ok: bool
    detail: str


def examine(device: str | None = None) -> list[Part]:
    """Each part that loads native code is asked in a worker: a broken build may crash on import."""
    kind = parse_device(device or "gpu").entry
    with Worker() as worker:

        def ask(name: str, function: Callable[..., str], *arguments: object, fix: str = _EXTRA) -> Part:
            try:
                return Part(name, True, worker.call(function, *arguments, seconds=120))
            except ZooError as error:
                return Part(name, False, str(error) if "install" in str(error) or not fix else f"{error}: {fix}")

        parts = [
            ask("Paddle", _paddle, device),
            ask("device", _device, device, fix=""),
            ask("DALI", _dali),
            ask("decoders", _decoders),
            ask("Triton", _triton),
        ]
    found, cache = driver(kind), cache_folder()
    needed = device is not None and bool(kind.driver_command)
    parts.append(
        Part(
            "driver",
            bool(found) or not needed,
            found
            or (
                f"{kind.driver_command[0]} gives nothing: install the driver"
                if needed
                else "none, and the CPU needs none"
            ),
        )
    )
    return [
        *parts,
        _space(
            "shared memory", Path("/dev/shm"), "Triton passes tensors through it: run the container with --shm-size 2g"
        ),
        _space("cache", cache, "set ZOO_CACHE to a writable folder with room"),
    ]


def driver(kind: DeviceKind) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        if kind.driver_command:
            text = subprocess.run(kind.driver_command, capture_output=True, text=True, timeout=20, check=True).stdout
            return " ".join(text.split())[:300]
    return None


def installed(package: str | None) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return f"{package} {metadata.version(package)}" if package else None
    return None


def operator_library(device: str) -> str | None:
    found, paddle = find_device(device), import_paddle()
    if found.is_cpu:
        return f"the MKL and oneDNN inside Paddle {paddle.__version__}"
    version = paddle.get_cudnn_version() if found.entry.backend in ("cuda", "rocm") else None
    return version and f"{'cuDNN' if found.is_cuda else 'MIOpen'} {version}"


def _paddle(device: str | None) -> str:
    prepare_device(device)
    paddle = import_paddle()
    if all(map(installed, ("paddlepaddle", "paddlepaddle-gpu"))):
        raise ZooError("paddlepaddle and paddlepaddle-gpu overwrite each other: uninstall both, and install one")
    builds = [
        kind.backend.upper()
        for kind in device_kinds().values()
        if kind.backend != "custom" and device_count(kind) is not None
    ]
    return f"{paddle.__version__}, built for {' and '.join(dict.fromkeys(builds))}"


def _device(device: str | None) -> str:
    found = find_device(device)
    kept = [
        f"{name}={os.environ[name]} (yours)"
        for name, value in found.entry.environment.items()
        if os.environ[name] != value
    ]
    return ", ".join([str(found), *kept]) + f"; known kinds: {', '.join(device_kinds())}"


def _dali() -> str:
    from nvidia import dali

    with dali.Pipeline(1, 1, None) as pipeline:
        pipeline.set_outputs(dali.fn.random.uniform())
    pipeline.run()
    return str(dali.__version__)


def _decoders() -> str:
    import av
    import cv2
    import PIL

    if lacking := [name for name, codec in _DECODERS.items() if codec not in av.codecs_available]:
        raise ZooError(
            f"PyAV here cannot decode {', '.join(lacking)}: install its wheel, with pip install --only-binary av av"
        )
    return f"Pillow {PIL.__version__}, OpenCV {cv2.__version__}, PyAV {av.__version__} ({', '.join(_DECODERS)})"


def _triton() -> str:
    import tritonclient.grpc  # noqa: F401

    found = find_installation()
    started = subprocess.run([found.binary, "--help"], env=found.environment(), capture_output=True, text=True)
    if "Usage" not in started.stderr + started.stdout:
        raise ZooError(f"tritonserver does not start ({started.stderr.strip()[:200]})")
    return f"the server of {installed('nvidia-pytriton')}, {installed('tritonclient')}"


def _space(name: str, folder: Path, fix: str) -> Part:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    free = shutil.disk_usage(nearest).free if nearest.is_dir() and os.access(nearest, os.W_OK) else 0
    return Part(
        name, free >= _LEAST_BYTES, f"{free / 2**30:.1f} GiB free in {folder}" + f": {fix}" * (free < _LEAST_BYTES)
    )
