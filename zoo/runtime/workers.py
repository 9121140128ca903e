"""Workers: processes with their own Paddle version and graph mode, whose crash or hang is a result."""

import ctypes
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from checkpoints.errors import ZooError
from serving.errors import summary
from zoo.runtime.modes import PIR_FLAG

T = TypeVar("T")
Failure = Literal["refused", "failed", "crashed", "hung"]

PACKAGES = ("checkpoints", "serving", "zoo")
# Without the working folder on the path, a user's own serving.py cannot shadow the packages.
_START = "import sys; del sys.path[0]; from zoo.runtime.workers import work; work()"
_PR_SET_PDEATHSIG = 1
_ROOT = Path(__file__).resolve().parents[2]


class WorkerError(ZooError):
    """A call did not return. "refused" is a ZooError in the worker, and "failed" any other exception."""

    def __init__(self, kind: Failure, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind


def link_packages(folder: Path, root: Path = _ROOT) -> Path:
    """Fill `folder` with links to our three packages, so that another environment sees nothing else of this one."""
    folder.mkdir(parents=True, exist_ok=True)
    for package in PACKAGES:
        (folder / package).unlink(missing_ok=True)
        (folder / package).symlink_to(root / package)
    return folder


class Worker:
    """Calls module-level functions in another process. After a crash, the next call starts a new one."""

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
        if self._process is None:
            with self._log.open("wb") as log:
                self._process = subprocess.Popen(
                    [self._python, "-c", _START],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    env=self._variables,
                    start_new_session=True,
                )
        process = self._process
        assert process.stdin and process.stdout
        try:
            self._signal(signal.SIGCONT)
            pickle.dump(pickle.dumps((function, arguments), 4), process.stdin, 4)
            process.stdin.flush()
            if not select.select([process.stdout], [], [], seconds)[0]:
                self.stop(patience=0)
                raise WorkerError("hung", f"no answer within {seconds:g} s")
            failure, value = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            self.stop()
            raise WorkerError("crashed", self._last_words(process.returncode)) from None
        except KeyboardInterrupt:
            self.stop(patience=0)
            raise
        if failure:
            raise WorkerError(failure, value)
        return value  # type: ignore[no-any-return]

    def is_running(self) -> bool:
        return self._process is not None

    def pause(self) -> None:
        """Until the next call."""
        self._signal(signal.SIGSTOP)

    def _signal(self, number: int) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, number)

    def stop(self, patience: float = 10) -> None:
        self._signal(signal.SIGCONT)
        if process := self._process:
            self._process = None
            with suppress(subprocess.TimeoutExpired, BrokenPipeError):
                process.communicate(timeout=patience)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _last_words(self, code: int) -> str:
        if code < 0:
            return f"the process died of {signal.Signals(-code).name}"
        lines = self._log.read_text(errors="replace").strip().splitlines()
        return f"the process exited with code {code}" + "".join(f": {line[:300]}" for line in lines[-1:])


def work() -> None:
    """The worker's side: answer calls until the parent closes the pipe or dies."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    while calls.peek(1):
        call = pickle.load(calls)
        answer: tuple[Failure | None, Any]
        try:
            function, arguments = pickle.loads(call)
            answer = None, function(*arguments)
        except ZooError as error:
            answer = "refused", str(error)
        except Exception as error:
            answer = "failed", summary(error)
        pickle.dump(answer, answers, 4)
        answers.flush()
