"""Workers: processes with their own Paddle version and graph mode, whose crash or hang is a result."""

import ctypes
import faulthandler
import logging
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar, cast

from checkpoints.errors import ZooError
from serving.errors import summary
from zoo.core.modes import PIR_FLAG

T = TypeVar("T")
Failure = Literal["refused", "failed", "crashed", "hung"]

PACKAGES = ("checkpoints", "serving", "zoo")
# Without the working folder on the path, a user's own serving.py cannot shadow the packages.
_START = "import sys; del sys.path[0]; from zoo.runtime.workers import work; work()"
_PR_SET_PDEATHSIG = 1
PACKAGES_ROOT = Path(__file__).resolve().parents[2]
_LOG_LINES = 60
_LOGGER = logging.getLogger(__name__)


class WorkerError(ZooError):
    """A call did not return. Its message is one line.

    Attributes:
        kind: "refused" for a ZooError in the worker, "failed" for any other exception, "crashed" or "hung".
        traceback: Where in the worker it happened. For a crash or a hang, the end of what the worker wrote.
    """

    def __init__(self, kind: Failure, detail: str, traceback: str = "") -> None:
        super().__init__(detail)
        self.kind = kind
        self.traceback = traceback

    @property
    def died(self) -> bool:
        """Whether the process is gone, as against having raised."""
        return self.kind in ("crashed", "hung")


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


class Worker:
    """Calls module-level functions in another process. After a crash, the next call starts a new one.

    Args:
        python: Another environment's interpreter. By default this one.
        mode: "legacy" or "pir" fixes the worker's static graph. By default it is its Paddle's own.
        variables: Added to the worker's environment.
    """

    def __init__(
        self, python: Path | None = None, mode: str | None = None, variables: Mapping[str, str] | None = None
    ) -> None:
        self._python = str(python or sys.executable)
        self._folder = tempfile.TemporaryDirectory(prefix="zoo-worker-")
        self._log = Path(self._folder.name, "log")
        inherited = [] if python else os.environ.get("PYTHONPATH", "").split(os.pathsep)
        paths = [str(link_packages(Path(self._folder.name, "packages"))), *filter(None, inherited)]
        self._variables = {name: value for name, value in os.environ.items() if name != PIR_FLAG}
        self._variables |= {"PYTHONPATH": os.pathsep.join(paths), "TMPDIR": self._folder.name, **(variables or {})}
        if python:
            self._variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or every worker would compile Paddle anew
        if mode in ("legacy", "pir"):
            self._variables[PIR_FLAG] = str(int(mode == "pir"))
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._folder.cleanup()

    def call(self, function: Callable[..., T], *arguments: object, seconds: float = 600) -> T:
        """Return `function(*arguments)` from the worker, or raise a WorkerError.

        Jobs turn most such errors into findings, so each one's traceback is logged here, at the debug level.
        """
        try:
            return cast(T, self._exchange(function, arguments, seconds))
        except WorkerError as error:
            _LOGGER.debug("a worker %s in %s: %s\n%s", error.kind, _name_of(function), error, error.traceback)
            raise

    def _start(self) -> "subprocess.Popen[bytes]":
        with self._log.open("wb") as log:
            return subprocess.Popen(
                [self._python, "-c", _START],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=self._variables,
                start_new_session=True,
            )

    def _exchange(self, function: Callable[..., object], arguments: tuple[object, ...], seconds: float) -> object:
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        try:
            self._signal(signal.SIGCONT)
            # Pickled twice, so that a call which the worker cannot import still leaves the pipe in step.
            pickle.dump(pickle.dumps((function, arguments), 4), process.stdin, 4)
            process.stdin.flush()
            if not select.select([process.stdout], [], [], seconds)[0]:
                self.stop(patience=0)
                raise WorkerError("hung", f"no answer within {seconds:g} s", self._end_of_log())
            answer = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            self.stop()
            raise WorkerError("crashed", self._cause_of_death(process.returncode), self._end_of_log()) from None
        except KeyboardInterrupt:
            self.stop(patience=0)
            raise
        if isinstance(answer, _Raised):
            raise WorkerError(answer.kind, answer.detail, answer.traceback)
        return answer

    def is_running(self) -> bool:
        return self._process is not None

    def pause(self) -> None:
        """Stop the process, with all its threads, until the next call."""
        self._signal(signal.SIGSTOP)

    def _signal(self, number: int) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    def stop(self, patience: float = 10) -> None:
        """End the process and its children, killing them if they take over `patience` seconds."""
        self._signal(signal.SIGCONT)
        if process := self._process:
            self._process = None
            with suppress(subprocess.TimeoutExpired, BrokenPipeError):
                process.communicate(timeout=patience)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _end_of_log(self) -> str:
        return "\n".join(self._log.read_text(errors="replace").strip().splitlines()[-_LOG_LINES:])

    def _cause_of_death(self, code: int) -> str:
        if code < 0:
            return f"the process died of {signal.Signals(-code).name}"
        cause = f"the process exited with code {code}"
        lines = self._end_of_log().splitlines()
        return f"{cause}: {lines[-1][:300]}" if lines else cause


def _name_of(function: Callable[..., object]) -> str:
    return getattr(function, "__qualname__", type(function).__name__)


def work() -> None:
    """The worker's side: answer calls until the parent closes the pipe or dies."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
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
