"""A benchmark history: asv's result files, and what a later run needs to measure an earlier one again.

bench.json      the format's version
results/        asv's own files: a result for each run and environment, and benchmarks.json
code.git        a commit for each run, with all the code that it measured
runs/           a record for each run: its packages, its control, and what was measured again
accepted.json   the results that `zoo bench accept` made levels of

The .asv folder of a plain `asv run`, and a history of format 1, have only some of these, and are read too.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from checkpoints.atomic import write_text
from checkpoints.errors import ZooError

DEFAULT_FOLDER = Path("runs/bench")
BENCH_FORMAT = 2
MARKER = "bench.json"
RESULTS = "results"
SUITE = "results/benchmarks.json"
CODE = "code.git"
RUNS = "runs"
ACCEPTED = "accepted.json"
_LOCK = ".lock"


def check_folder(folder: Path) -> None:
    """Refuse a folder for a new run if it holds something else."""
    others = folder.exists() and any(entry.name != _LOCK for entry in folder.iterdir())
    if others and not (folder / MARKER).exists():
        raise ZooError(f"{folder} holds other files: name a new folder, or one that `zoo bench run` made")
    check_format(folder)


def check_format(folder: Path) -> None:
    if (folder / MARKER).exists():
        with refusing_damage(folder / MARKER):
            if json.loads((folder / MARKER).read_bytes())["format_version"] > BENCH_FORMAT:
                raise ZooError(f"{folder} is from a newer release: this one reads up to format {BENCH_FORMAT}")


def mark(folder: Path) -> None:
    write_text(folder / MARKER, json.dumps({"format_version": BENCH_FORMAT}) + "\n")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Only one command at a time adds to a history."""
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise ZooError(f"another `zoo bench` is writing to {folder}: wait for it, or name another folder") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def refusing_damage(file: Path) -> Iterator[None]:
    """Turn whatever a damaged file makes its reader raise into an error that names it."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        if isinstance(error, ValidationError):
            first = error.errors()[0]
            cause = " ".join([*map(str, first["loc"]), first["msg"]])
        raise ZooError(f"{file} is damaged, or not a result file of asv or of `zoo bench`: {cause:.300}") from None
