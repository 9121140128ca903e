"""A finished sample's record.json, by which a repeated batch resumes."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from checkpoints.atomic import write_text
from zoo.porting.samples import SamplePlan, SampleResult

RECORD = "record.json"
RECORD_FORMAT = 2
"""Format 1 lacks a result's `source`, `causes`, `rescaled` and `specialised`."""


def write_record(plan: SamplePlan, result: SampleResult) -> None:
    record = {"format_version": RECORD_FORMAT, "job": _identity(plan), "result": asdict(result)}
    write_text(plan.folder / RECORD, json.dumps(record, indent=2) + "\n")


def read_record(plan: SamplePlan) -> SampleResult | None:
    """The result of an earlier run of the same plan. None if there is none, or if its record is damaged."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads((plan.folder / RECORD).read_bytes())
        if record["format_version"] in (1, RECORD_FORMAT) and record["job"] == _identity(plan):
            result = SampleResult(**record["result"])
            return replace(result, causes=tuple(result.causes))
    return None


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
