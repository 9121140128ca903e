"""The run folder: one job owns it, and gives it result.json, report.html and its other files all at once."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from checkpoints.atomic import write_text
from checkpoints.download import digest
from checkpoints.errors import ZooError
from zoo.reports.environment import environment
from zoo.reports.lock import locked
from zoo.reports.ownership import RESULT as RESULT
from zoo.reports.ownership import earlier_run, refuse_foreign_files, refuse_other_jobs
from zoo.reports.pages import render_page
from zoo.reports.records import plain
from zoo.reports.setups import Setup
from zoo.reports.spreadsheets import write_table

RUN_FORMAT = 2
"""The newest. A run that format 1 can hold is still written as that."""
SAMPLES = "samples.csv"
LOGITS = "logits.npy"
REPORT = "report.html"
# A result is written into the first, which takes the second name once it is whole.
_DRAFT = ".zoo-draft"
_READY = ".zoo-ready"


def choose_folder(out: str | Path | None, job: str, keep: Iterable[Path] = ()) -> Path:
    """`out`, or a new name under ./runs. Nothing is made yet, but a place that will not do is refused."""
    folder = _new_name(job) if out is None else Path(out)
    if folder.resolve() in map(Path.resolve, keep):
        raise ZooError(f"--out {folder} would overwrite a run that this job reads: name another folder")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ZooError(f"cannot write the run folder {folder}: {nearest} is not a writable folder")
    return folder


def _new_name(job: str) -> Path:
    stem = f"runs/{job}-{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}"
    names = (Path(stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(name for name in names if not name.exists())


@contextmanager
def owning(folder: Path, job: str, *, card: str | None = None, writes: Iterable[str] = ()) -> Iterator["RunFolder"]:
    """Hold a run folder for one job, or refuse it: if it is in use, or another job's, or has a file in the way.

    `writes` names the files that the job will publish beside result.json and report.html. With a `card`, the
    finished run of another card is kept.
    """
    with locked(folder):
        _move_into_place(folder)  # of a job that was killed as it published
        shutil.rmtree(folder / _DRAFT, ignore_errors=True)
        refuse_other_jobs(folder, job, card)
        refuse_foreign_files(folder, (RESULT, REPORT, *writes))
        try:
            yield RunFolder(folder, job)
        finally:
            shutil.rmtree(folder / _DRAFT, ignore_errors=True)
            _move_into_place(folder)


@dataclass(frozen=True)
class RunFolder:
    path: Path
    job: str

    @property
    def drafts(self) -> Path:
        """The folder for files that are to be published with the result. Until then nobody sees them."""
        (self.path / _DRAFT).mkdir(exist_ok=True)
        return self.path / _DRAFT

    def publish(
        self,
        result: object,
        *,
        setup: Setup | None = None,
        samples: pd.DataFrame | None = None,
        sections: Mapping[str, Any] | None = None,
    ) -> None:
        """Write the result, its table and its page, and put them and the drafts in place of an earlier result.

        The page sees result.json's contents as `run`, and each of `sections`.
        """
        run = {
            "format_version": setup.run_format if setup else 1,
            "job": self.job,
            "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
            **plain(result),
            "setup": plain(setup) if setup else {},
            "environment": environment(),
        }
        if samples is not None:
            write_table(self.drafts / SAMPLES, samples)
        write_text(self.drafts / REPORT, render_page(self.job, run, sections or {}))
        files = {file.name: digest(file) for file in sorted(self.drafts.iterdir())}
        refuse_foreign_files(self.path, (RESULT, *files))
        earlier = earlier_run(self.path)
        run["files"] = (earlier.files or {}) | files if earlier else files
        write_text(self.drafts / RESULT, json.dumps(run, indent=2, allow_nan=False) + "\n")
        self.drafts.rename(self.path / _READY)
        _move_into_place(self.path)


def withdraw_result(folder: Path) -> None:
    """For the owner of a folder whose result no longer describes what it holds."""
    earlier = earlier_run(folder)
    if earlier and earlier.wrote(folder / REPORT):
        (folder / REPORT).unlink()
    if earlier:
        (folder / RESULT).unlink()


def is_being_published(folder: Path) -> bool:
    return (folder / _READY).is_dir()


def _move_into_place(folder: Path) -> None:
    """result.json goes first and comes last, so a folder that has one holds one whole result."""
    ready = folder / _READY
    if not ready.is_dir():
        return
    if (ready / RESULT).exists():
        (folder / RESULT).unlink(missing_ok=True)
    for file in sorted(ready.iterdir(), key=lambda file: file.name == RESULT):
        file.replace(folder / file.name)
    ready.rmdir()
