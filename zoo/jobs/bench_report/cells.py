"""From a measurement as asv stores it to a cell of the report: its name, its unit, and its ratio to another."""

import re
from dataclasses import replace

from zoo.bench.history import Measurement
from zoo.jobs.bench_report.result import BenchmarkResult

LOGIT_ERROR = "logit error"
"""The unit of the known answer's benchmark. It is judged by a tolerance, and has no ratio."""
_TAKE_CLIPS = ("tsm", "video")
_SELF_EXPLAINING = ("pipeline", "loader", "model", "mode", "job", "protocol")


def cell(measurement: Measurement, reference: Measurement | None = None) -> BenchmarkResult:
    value, unit = _in_readable_unit(measurement)
    is_measured = measurement.state == "measured"
    alone = BenchmarkResult(
        _name(measurement), measurement.stack, measurement.state, value if is_measured else None, unit
    )
    if not is_measured or reference is None or reference.state != "measured" or unit == LOGIT_ERROR:
        return alone
    return replace(alone, ratio=reference.value / measurement.value)


def _in_readable_unit(measurement: Measurement) -> tuple[float, str]:
    """The suite times per item, which reads best as a rate. Only a `time_job`, such as an export, has no items."""
    if measurement.kind == "time" and measurement.subject != "job":
        takes_clips = any(value in _TAKE_CLIPS for value in measurement.parameters.values())
        return 1 / measurement.value, "clips/s" if takes_clips else "images/s"
    if measurement.unit == "bytes":
        return measurement.value / 2**20, "MiB"
    return measurement.value, "s" if measurement.unit == "seconds" else measurement.unit


def _name(measurement: Measurement) -> str:
    """Such as "predictor resnet50 batch=1", or for a tracked value "requests p99 http"."""
    group = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", measurement.group).lower()
    tracked = measurement.subject.replace("_", " ") if measurement.kind == "track" else ""
    words = [tracked] if group in tracked else [group, tracked]
    for key, value in measurement.parameters.items():
        if key in _SELF_EXPLAINING:
            words.append(value)
        elif (key, value) != ("device", "cpu"):
            words.append(f"{key}={value}")
    return " ".join(word for word in words if word)
