"""Child processes that can be paused, whose crash or hang is a result, and that never outlive this one."""

import os
import pickle
import select
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, TypeVar

from checkpoints.errors import ZooError
from serving import warden

Failure = Literal["refused", "failed", "crashed", "hung"]
Child = TypeVar("Child", bound="ChildProcess")
_LOG_LINES = 60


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


class ChildProcess:
    """A program that answers each pickle on its stdin with one on its stdout. It starts when it is first asked."""

    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self.cwd: Path | None = None
        self._scratch = tempfile.TemporaryDirectory(prefix="zoo-worker-")
        self.folder = Path(self._scratch.name)
        """Its own, and its TMPDIR."""
        self.variables = {**os.environ, "TMPDIR": str(self.folder)}
        """Its environment, to be changed before it starts."""
        self._log = self.folder / "log"
        self._process: subprocess.Popen[bytes] | None = None
        self._warden: subprocess.Popen[bytes] | None = None

    def __enter__(self: Child) -> Child:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._scratch.cleanup()

    def exchange(self, message: object, seconds: float) -> object:
        """Send a message and return the answer, or raise a WorkerError."""
        process = self._process or self._start()
        assert process.stdin and process.stdout
        try:
            self._signal(signal.SIGCONT)
            pickle.dump(message, process.stdin, 4)
            process.stdin.flush()
            if not select.select([process.stdout], [], [], seconds)[0]:
                self.stop(patience=0)
                raise WorkerError("hung", f"no answer within {seconds:g} s", self._end_of_log())
            return pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            self.stop()
            raise WorkerError("crashed", self._cause_of_death(process.returncode), self._end_of_log()) from None
        except KeyboardInterrupt:
            self.stop(patience=0)
            raise

    def is_running(self) -> bool:
        return self._process is not None

    def pause(self) -> None:
        """Stop the process, its threads and its children until the next message, and wait for its servers to rest."""
        from zoo.runtime.idling import wait_for_idle_servers  # it needs psutil, which `zoo doctor` must do without

        self._signal(signal.SIGSTOP)
        if self._process:
            wait_for_idle_servers(self._process.pid)

    def kill(self) -> None:
        """Safe from another thread. A message that is under way ends as in a crash."""
        self._signal(signal.SIGKILL)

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
            assert self._warden is not None
            _dismiss(self._warden)

    def _start(self) -> "subprocess.Popen[bytes]":
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self.cwd,
                env=self.variables,
                start_new_session=True,
            )
        self._warden = warden.watch(self._process.pid, folder=str(self.folder))
        return self._process

    def _signal(self, number: int) -> None:
        if process := self._process:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)

    def _end_of_log(self) -> str:
        return "\n".join(self._log.read_text(errors="replace").strip().splitlines()[-_LOG_LINES:])

    def _cause_of_death(self, code: int) -> str:
        if code < 0:
            return f"the process died of {signal.Signals(-code).name}"
        cause = f"the process exited with code {code}"
        lines = self._end_of_log().splitlines()
        return f"{cause}: {lines[-1][:300]}" if lines else cause


def run_program(
    command: Sequence[str], cwd: Path | None = None, variables: Mapping[str, str] | None = None
) -> "subprocess.CompletedProcess[str]":
    """Run a tool such as uv or git to its end, and capture what it prints."""
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        cwd=cwd,
        env=variables,
        errors="replace",
        start_new_session=True,
    ) as process:
        its_warden = warden.watch(process.pid)
        try:
            output, errors = process.communicate()
        except BaseException:
            its_warden.communicate()
            raise
        _dismiss(its_warden)
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


@contextmanager
def scratch_folder(prefix: str) -> Iterator[Path]:
    """A temporary folder that goes even if this process is killed outright."""
    folder = tempfile.mkdtemp(prefix=prefix)
    its_warden = warden.watch(None, folder=folder)
    try:
        yield Path(folder)
    finally:
        its_warden.communicate()


def _dismiss(its_warden: "subprocess.Popen[bytes]") -> None:
    """End a warden without its clearing up."""
    its_warden.kill()
    its_warden.communicate()
