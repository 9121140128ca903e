"""Workers: processes with their own Paddle version and graph mode, whose crash or hang is a result."""

import faulthandler
import logging
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar, cast

from checkpoints.errors import ZooError
from serving.errors import summary
from zoo.core.modes import PIR_FLAG
from zoo.runtime.processes import ChildProcess, Failure
from zoo.runtime.processes import WorkerError as WorkerError

T = TypeVar("T")

PACKAGES = ("checkpoints", "serving", "zoo")
# Without the working folder on the path, a user's own serving.py cannot shadow the packages.
_START = "import sys; del sys.path[0]; from zoo.runtime.workers import work; work()"
PACKAGES_ROOT = Path(__file__).resolve().parents[2]
_LOGGER = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Raised:
    """An exception on its way out of a worker, whose packages the parent may lack."""

    kind: Failure
    detail: str
    traceback: str


def link_packages(folder: Path, root: Path = PACKAGES_ROOT) -> Path:
    """Fill `folder` with links to our three packages, so that another environment sees nothing else of this one."""
    folder.mkdir(parents=True, exist_ok=True)
    for package in PACKAGES:
        (folder / package).unlink(missing_ok=True)
        (folder / package).symlink_to(root / package)
    return folder


class Worker(ChildProcess):
    """Calls module-level functions in another process. After a crash, the next call starts a new one.

    Args:
        python: Another environment's interpreter. By default this one.
        mode: "legacy" or "pir" fixes the worker's static graph. By default it is its Paddle's own.
        variables: Added to the worker's environment.
    """

    def __init__(
        self, python: Path | None = None, mode: str | None = None, variables: Mapping[str, str] | None = None
    ) -> None:
        super().__init__([str(python or sys.executable), "-c", _START])
        inherited = [] if python else os.environ.get("PYTHONPATH", "").split(os.pathsep)
        paths = [str(link_packages(self.folder / "packages")), *filter(None, inherited)]
        self.variables.pop(PIR_FLAG, None)
        self.variables |= {"PYTHONPATH": os.pathsep.join(paths), **(variables or {})}
        if python:
            self.variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or every worker would compile Paddle anew
        if mode in ("legacy", "pir"):
            self.variables[PIR_FLAG] = str(int(mode == "pir"))

    def call(self, function: Callable[..., T], *arguments: object, seconds: float = 600) -> T:
        """Return `function(*arguments)` from the worker, or raise a WorkerError.

        Jobs turn most such errors into findings, so each one's traceback is logged here, at the debug level.
        """
        try:
            # Pickled twice, so that a call which the worker cannot import still leaves the pipe in step.
            answer = self.exchange(pickle.dumps((function, arguments), 4), seconds)
            if isinstance(answer, _Raised):
                raise WorkerError(answer.kind, answer.detail, answer.traceback)
        except WorkerError as error:
            _LOGGER.debug("a worker %s in %s: %s\n%s", error.kind, _name_of(function), error, error.traceback)
            raise
        return cast(T, answer)


def _name_of(function: Callable[..., object]) -> str:
    return getattr(function, "__qualname__", type(function).__name__)


def work() -> None:
    """The worker's side: answer calls until the parent closes the pipe or dies."""
    faulthandler.enable()
    # The pipes move to other descriptors, so that nothing which a library reads or prints disturbs them.
    calls = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    while calls.peek(1):
        call = pickle.load(calls)
        try:
            function, arguments = pickle.loads(call)
            answer = function(*arguments)
        except ZooError as error:
            answer = _Raised("refused", str(error), traceback.format_exc())
        except Exception as error:
            answer = _Raised("failed", summary(error), traceback.format_exc())
        pickle.dump(answer, answers, 4)
        answers.flush()
