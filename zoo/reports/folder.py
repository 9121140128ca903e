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

RUN_FORMAT = 1
RESULT, SAMPLES, LOGITS, REPORT = "result.json", "samples.csv", "logits.npy", "report.html"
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
    setup: Mapping[str, Any],
    table: pd.DataFrame | None,
    sections: Mapping[str, Any],
) -> None:
    """Write a job's files. result.json comes last, so a folder that has one is complete."""
    record = {
        "format_version": RUN_FORMAT,
        "job": job,
        "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        **plain(result),
        "setup": plain(setup),
        "environment": environment(),
    }
    if table is not None:
        write_table(folder / SAMPLES, table)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["percent"] = "{:.2%}".format
    templates.filters["figure"] = lambda value: "not finite" if value is None else f"{value:.3g}"
    write_text(folder / REPORT, templates.select_template([f"{job}.html", "table.html"]).render(run=record, **sections))
    write_text(folder / RESULT, json.dumps(record, indent=2, allow_nan=False) + "\n")


def write_table(path: Path, table: pd.DataFrame) -> None:
    """A CSV file in which a spreadsheet finds no formula. A guarded path is still the same path."""
    texts = [name for name in table.columns if pd.api.types.is_string_dtype(table[name])]
    guarded = {
        name: table[name].astype(object).str.replace(_FORMULA, "./" if name == "file" else "'", regex=True)
        for name in texts
    }
    with replacing(path) as draft:
        table.assign(**guarded).to_csv(draft, index=False, errors="backslashreplace")
