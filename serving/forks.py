"""Calling a function in a copy of this process, so that its crash is only an error.

A copy needs no import of Paddle and has every predictor that is already built, so it starts at once.
"""

import ctypes
import gc
import logging
import os
import pickle
import resource
import select
import signal
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO, NoReturn, TypeVar, cast

from serving.heartbeat import status_fields

T = TypeVar("T")

IDLE_SECONDS = 10
"""A copy that neither computes nor answers for this long waits for a thread that was not copied."""
MOST_SECONDS = 600
_PR_SET_PDEATHSIG = 1
_OMP_PAUSE_SOFT = 1
_FATAL_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)
_LOGGER = logging.getLogger(__name__)


class CrashError(RuntimeError):
    """The copy died, or computed without end."""


class _NoCopyError(Exception):
    """No copy could be made, or it neither computes nor answers. That says nothing about the function."""


def in_a_fork(function: Callable[[], T]) -> T:
    """Return or raise what `function` does. Whatever else it changes is lost. It must not use a GPU.

    Where no copy can be made, or the copy waits for a lock that another thread held, it runs in this process.
    """
    try:
        return _call_in_a_copy(function)
    except _NoCopyError as error:
        _LOGGER.warning("Paddle runs this once without a guard against a crash, since %s", error)
    return function()


def _call_in_a_copy(function: Callable[[], T]) -> T:
    _release_openmp_threads()
    parent = os.getpid()
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as answers:
        with os.fdopen(writing, "wb") as pipe:
            kept_alive = _thread_local_values()
            child = _fork()
            if child == 0:
                _answer_and_exit(function, pipe, parent)
        del kept_alive
        try:
            _wait_for_answer(child, answers)
            content = answers.read()
        except BaseException:
            os.kill(child, signal.SIGKILL)
            raise
        finally:
            code = _exit_code(child)
    if code is None and not content:
        raise CrashError("Paddle crashed")
    if code:
        raise CrashError(f"Paddle crashed ({signal.strsignal(-code) if code < 0 else f'exit code {code}'})")
    result, error = pickle.loads(content)
    if error is not None:
        raise error
    return cast(T, result)


def _exit_code(child: int) -> int | None:
    """None where whoever started this process had it ignore SIGCHLD, so that no code is kept."""
    try:
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except ChildProcessError:
        return None


def _release_openmp_threads() -> None:
    """Paddle's own OpenMP survives a fork. Once PyTorch is imported GNU's takes its place, and would hang in a copy."""
    with suppress(AttributeError):
        ctypes.CDLL(None).omp_pause_resource_all(_OMP_PAUSE_SOFT)


def _thread_local_values() -> list[object]:
    """A copy frees those of the threads that it lacks. Some, such as PyAV's scaler, would wait for those threads."""
    kinds = (threading.local, *threading.local.__subclasses__())
    owners = [each for each in gc.get_referrers(*kinds) if isinstance(each, threading.local)]
    by_thread = [each for each in gc.get_referents(*owners) if isinstance(each, dict)]
    return [values for each in by_thread for values in list(each.values())]


def _fork() -> int:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about other threads, for which IDLE_SECONDS is there
            return os.fork()
    except OSError as error:
        raise _NoCopyError(f"this process cannot fork ({error.strerror})") from None


def _answer_and_exit(function: Callable[[], object], pipe: BinaryIO, parent: int) -> NoReturn:
    code = 1
    try:
        _detach_from(parent)
        try:
            content = pickle.dumps((function(), None))
        except Exception as error:
            content = pickle.dumps((None, _portable(error)))
        pipe.write(content)
        pipe.flush()
        code = 0
    finally:
        os._exit(code)  # the files, folders and shared memory that an exit would clear up are the parent's


def _detach_from(parent: int) -> None:
    """Touch nothing of the parent's, end with it, and crash without a stack dump or a core file."""
    gc.disable()
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(1)
    for number in _FATAL_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    for number in (signal.SIGINT, signal.SIGTERM):  # sent to a whole group, they are the parent's to answer
        signal.signal(number, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)


def _portable(error: Exception) -> Exception:
    """Some of Paddle's own exceptions do not survive pickling."""
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(str(error))
    return error


def _wait_for_answer(child: int, answers: BinaryIO) -> None:
    """Seconds are counted one by one, so that a pause of both processes is not taken for a hang."""
    poller = select.poll()
    poller.register(answers, select.POLLIN)
    ticks = idle_seconds = 0
    for _ in range(MOST_SECONDS):
        if poller.poll(1000):
            return
        ticks_before, ticks = ticks, _processor_ticks(child)
        idle_seconds = idle_seconds + 1 if ticks == ticks_before else 0
        if idle_seconds >= IDLE_SECONDS:
            raise _NoCopyError("a fork of this process stalled")
    raise CrashError(f"Paddle did not finish in {MOST_SECONDS} s")


def _processor_ticks(pid: int) -> int:
    user_and_system = status_fields(pid)[11:13]
    return sum(map(int, user_and_system))
