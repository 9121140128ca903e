"""A finished sample's record.json, by which a repeated batch resumes."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from checkpoints.atomic import write_text
from zoo.porting.drawing import META_FILES
from zoo.porting.generate import SOURCE, WEIGHTS
from zoo.porting.samples import SamplePlan, SampleResult
from zoo.porting.sources import PortSource

RECORD = "record.json"
RECORD_FORMAT = 2
"""Format 1 lacks `read` and `written`, and a result's `source`, `causes`, `rescaled`, `specialised` and `why_fixed`."""


def write_record(plan: SamplePlan, result: SampleResult, imported: Sequence[str] = ()) -> None:
    """`imported` are the files of the user's own modules that the sample has used."""
    written = [plan.folder / SOURCE, plan.folder / WEIGHTS]
    if result.passes(plan.level):  # the user is told to remove the others
        written.append(plan.triton_model)
    record = {
        "format_version": RECORD_FORMAT,
        "job": _identity(plan),
        "read": {str(file): _modified(file) for file in (*_further_files(plan.source), *map(Path, imported))},
        "written": [str(path.relative_to(plan.out)) for path in written if path.exists()],
        "result": asdict(result),
    }
    write_text(plan.folder / RECORD, json.dumps(record, indent=2) + "\n")


def read_record(plan: SamplePlan) -> SampleResult | None:
    """The result of an earlier run of the same plan. None if there is none, or if it is damaged or out of date."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        record = json.loads((plan.folder / RECORD).read_bytes())
        is_this_job = record["format_version"] in (1, RECORD_FORMAT) and record["job"] == _identity(plan)
        is_unchanged = all(_modified(Path(file)) == time for file, time in record.get("read", {}).items())
        has_new_files = "read" in record and any(
            str(file) not in record["read"] for file in _further_files(plan.source)
        )
        is_whole = all((plan.out / path).exists() for path in record.get("written", []))
        if is_this_job and is_unchanged and is_whole and not has_new_files:
            result = SampleResult(**record["result"])
            return replace(result, causes=tuple(result.causes))
    return None


def _further_files(source: PortSource) -> list[Path]:
    """Those that a source reads beside the one in its identity."""
    folder = Path(source.location)
    if source.kind == "graphnet":
        return [folder / name for name in META_FILES]
    if source.kind == "hub" and folder.is_absolute() and folder.is_dir():
        return [path for path in folder.iterdir() if path.is_file()]
    return []


def _modified(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.is_file() else None


def is_of_first_format(plan: SamplePlan) -> bool:
    """For a plan that `read_record` has a result of."""
    return bool(json.loads((plan.folder / RECORD).read_bytes())["format_version"] == 1)


def _identity(plan: SamplePlan) -> str:
    """A record holds for this plan only, and only while the source's own file is as it was."""
    source = plan.source
    modified = [file.stat().st_mtime_ns for file in _source_files(source.location)]
    # This text is part of the stored format: with any other, every sample that is ported already would run again.
    text = (
        f"(Source(kind={source.kind!r}, location={source.location!r}, name={source.name!r}), "
        f"{plan.backend!r}, {plan.device!r}, {plan.level!r}, {modified!r})"
    )
    return hashlib.sha256(text.encode()).hexdigest()


def _source_files(location: str) -> list[Path]:
    module = location.rpartition(":")[0]
    candidates = [
        Path(location),  # a saved program or a card
        Path(location, "model.py"),  # a GraphNet sample
        Path(module),  # file.py:function
        Path(module.replace(".", "/") + ".py"),  # module:function
    ]
    return [file for file in candidates if file.is_file()]
