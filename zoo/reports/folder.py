"""The run folder: result.json, the per-sample table and report.html."""

import json
import os
from collections.abc import Iterable, Mapping
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from checkpoints.atomic import replacing, write_text
from checkpoints.errors import ZooError
from zoo.reports.environment import environment
from zoo.reports.records import plain
from zoo.reports.setups import Setup

RUN_FORMAT = 1
RESULT = "result.json"
SAMPLES = "samples.csv"
LOGITS = "logits.npy"
REPORT = "report.html"
_FORMULA = r"^(?=[=+\-@\t\r])"


def choose_folder(out: str | Path | None, job: str, keep: Iterable[Path] = ()) -> Path:
    """`out`, or a new name under ./runs. Nothing is made yet, but a place that will not do is refused."""
    folder = Path(out) if out is not None else Path("runs") / f"{job}-{datetime.now():%Y%m%d-%H%M%S}-{os.getpid()}"
    if folder.resolve() in map(Path.resolve, keep):
        raise ZooError(f"--out {folder} would overwrite a run that this job reads: name another folder")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ZooError(f"cannot write the run folder {folder}: {nearest} is not a writable folder")
    return folder


def write_run(
    folder: Path,
    job: str,
    result: object,
    *,
    setup: Setup | None = None,
    samples: pd.DataFrame | None = None,
    sections: Mapping[str, Any] | None = None,
) -> None:
    """Write a job's files. result.json comes last, so a folder that has one is complete.

    The page is templates/JOB.html, which sees result.json's contents as `run`, and each of `sections`. A job
    without a template gets table.html, whose sections are `tables` (rows of text by title) and perhaps a `plot`.
    """
    run = {
        "format_version": RUN_FORMAT,
        "job": job,
        "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        **plain(result),
        "setup": plain(setup) if setup else {},
        "environment": environment(),
    }
    if samples is not None:
        write_table(folder / SAMPLES, samples)
    template = _templates().select_template([f"{job}.html", "table.html"])
    write_text(folder / REPORT, template.render(sections or {}, run=run))
    write_text(folder / RESULT, json.dumps(run, indent=2, allow_nan=False) + "\n")


def write_table(path: Path, table: pd.DataFrame) -> None:
    """A CSV file in which a spreadsheet finds no formula. A guarded path is still the same path."""
    guarded = {}
    for name in table.columns:
        if pd.api.types.is_string_dtype(table[name]):
            guard = "./" if name == "file" else "'"
            guarded[name] = table[name].astype(object).str.replace(_FORMULA, guard, regex=True)
    with replacing(path) as draft:
        table.assign(**guarded).to_csv(draft, index=False, errors="backslashreplace")


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["percent"] = "{:.2%}".format
    templates.filters["figure"] = lambda value: "not finite" if value is None else f"{value:.3g}"
    return templates
