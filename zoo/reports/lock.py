"""The lock by which one process at a time writes to a run folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from checkpoints.errors import ZooError

LOCK = ".zoo-lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder and hold it. Whatever was made for it goes again if it stays empty.

    The system frees the lock of a process that is killed.
    """
    made = list(takewhile(lambda path: not path.exists(), (folder, *folder.parents)))
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise ZooError(f"another job is writing to {folder}: wait for it, or name another --out") from None
    try:
        yield
    finally:
        (folder / LOCK).unlink(missing_ok=True)  # filelock sees that a file which it has just opened is gone
        lock.release()
        with suppress(OSError):
            for path in made:
                path.rmdir()
