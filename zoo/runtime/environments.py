"""Environments for other Paddle versions. Each holds dependencies only, so one serves every commit of this suite."""

import hashlib
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from filelock import FileLock
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion

from checkpoints.download import cache_folder
from checkpoints.errors import ZooError
from checkpoints.progress import Progress, silent
from serving.paddle_import import import_paddle
from zoo.runtime.workers import Worker

CURRENT = "current"
DALI = "nvidia-dali-cuda120"


@dataclass(frozen=True)
class Stack:
    """Names the Paddle and DALI of an environment, for `upgrade`. Nothing is installed until one is needed.

    Args:
        paddle: A version ("3.2" is that series' last patch), a requirement, a wheel, or "current": this environment.
        dali: A version, a requirement or a wheel. By default the DALI that is installed here.
        index: A package index to look in before the usual one.

    Raises:
        ZooError: `paddle` or `dali` names something else, or "current" comes with a DALI or an index.
    """

    paddle: str
    dali: str | None = None
    index: str | None = None

    def __post_init__(self) -> None:
        if self.paddle == CURRENT and (self.dali or self.index):
            raise ZooError("`current` is this environment as it is: name a Paddle version to change DALI or the index")
        self.requirements()

    def requirements(self) -> list[str]:
        """What to install for Paddle, and then for DALI."""
        if self.paddle == CURRENT:
            return []
        paddle = requirement(self.paddle, "paddlepaddle")
        if self.dali:
            return [paddle, requirement(self.dali, DALI)]
        return [paddle, _pinned(DALI) or _pinned("nvidia-dali-cuda130") or DALI]

    def accepts(self, version: str) -> bool:
        """Whether `version` is the Paddle that was asked for."""
        return self.paddle == CURRENT or _parsed(self.requirements()[0]).specifier.contains(version, prereleases=True)

    def python(self, progress: Progress = silent) -> Path:
        """The environment's interpreter, built if need be. All else is at this environment's versions."""
        if self.paddle == CURRENT:
            return Path(sys.executable)
        wanted = [*self.requirements(), *_shared_requirements()]
        stamps = [Path(item).stat().st_mtime_ns for item in wanted if item.endswith(".whl") and Path(item).is_file()]
        key = hashlib.sha256(repr((wanted, stamps, self.index, sys.version, sys.base_prefix)).encode()).hexdigest()[:12]
        readable_name = re.sub(r"[^A-Za-z0-9.]+", "-", Path(self.paddle).name)[:40]
        folder = cache_folder() / "environments" / f"{readable_name}-{key}"
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{key}.lock")):
            if not (folder / "complete").exists():
                progress(f"Installing Paddle {self.paddle}", 0, None)
                shutil.rmtree(folder, ignore_errors=True)
                _uv(self, "venv", "--no-project", "--python", sys.executable, str(folder))
                index = ["--index", self.index] if self.index else []
                _uv(self, "pip", "install", "--python", str(folder / "bin/python"), *index, "--", *wanted)
                (folder / "complete").touch()
                progress(f"Installing Paddle {self.paddle}", 1, 1)
        return folder / "bin/python"

    def worker(self, mode: str | None = None) -> Worker:
        """A worker that runs in this environment."""
        return Worker(None if self.paddle == CURRENT else self.python(), mode)


def paddle_version() -> str:
    """For a worker to say which Paddle it really has."""
    return str(import_paddle().__version__)


def requirement(text: str, distribution: str) -> str:
    """What to install for a version ("3.2" is its last patch), a requirement, or a wheel's path or address."""
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return f"{distribution}=={text}.*"
    if text.endswith(".whl") and "://" not in text:
        if not Path(text).is_file():
            raise ZooError(f"the wheel {text} does not exist")
        text = str(Path(text).absolute())
    text = f"{distribution}=={text}" if text[:1].isdecimal() else text
    if not _parsed(text).name.replace("_", "-").startswith(distribution.partition("-cuda")[0]):
        raise ZooError(f"{text!r} is not a version of {distribution}, a requirement for it or a wheel of it")
    return text


def _parsed(text: str) -> Requirement:
    try:
        if text.endswith(".whl"):
            name, version, *_ = parse_wheel_filename(text.rpartition("/")[2].replace("%2B", "+"))
            return Requirement(f"{name}=={version}")
        return Requirement(text)
    except (InvalidRequirement, InvalidWheelFilename, InvalidVersion):
        raise ZooError(f"{text!r} is not a version, a requirement or a wheel") from None


def _pinned(name: str, extras: str = "") -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return f"{name}{extras}=={metadata.version(name)}"
    return None


def _shared_requirements() -> list[str]:
    """The `tools` extra at this environment's versions, with asv's runner in place of asv and uv."""
    extras_by_name = {"asv-runner": ""}
    for needed in map(Requirement, metadata.requires("paddle-zoo") or []):
        applies = needed.marker is None or needed.marker.evaluate({"extra": "tools"})
        if applies and needed.name not in ("asv", "uv"):
            extras_by_name[needed.name] = f"[{','.join(sorted(needed.extras))}]" if needed.extras else ""
    return sorted(_pinned(name, extras) or name + extras for name, extras in extras_by_name.items())


def _uv(stack: Stack, *arguments: str) -> None:
    from uv import find_uv_bin

    result = subprocess.run([find_uv_bin(), "--quiet", *arguments], capture_output=True, text=True)
    if result.returncode:
        raise ZooError(f"cannot install Paddle {stack.paddle}: {' '.join(result.stderr.split())[:600]}")
