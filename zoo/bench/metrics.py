"""What a benchmark measures: its rows, and the unit and direction that it declares."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

from pydantic import ConfigDict, Field

from checkpoints.errors import ZooError
from checkpoints.records import Record, parse_record
from zoo.core.agreement import TOLERANCE

_SELF_EXPLAINING = ("pipeline", "loader", "model", "mode", "job", "protocol")
_TIME_OR_RATE = re.compile(r"(.*(/| per ))?((milli|micro|nano)?sec(ond)?s?|[mnuµ]?s|min(ute)?s?)", re.IGNORECASE)
_CLIPS = {"tsm": "clips", "video": "clips"}
_DECLARED_FOR_FORMAT_1: dict[str, dict[str, object]] = {
    # The built-in suite of a history in format 1 declared nothing itself.
    "inference.Files.time_job": {"pretty_name": "files"},
    "inference.KnownAnswer.track_error": {"pretty_name": "known answer error", "limit": TOLERANCE},
    "inference.Memory.peakmem_job": {"pretty_name": "memory"},
    "inference.Predictor.time_sample": {"pretty_name": "predictor", "per": "images", "per_when": _CLIPS},
    "loading.Pipeline.time_sample": {"pretty_name": "pipeline", "per": "images", "per_when": _CLIPS},
    "training.Epoch.time_sample": {"pretty_name": "epoch", "per": "images", "per_when": _CLIPS},
    "training.Step.time_sample": {"pretty_name": "step", "per": "images", "per_when": _CLIPS},
    "training.Step.track_first_step": {"pretty_name": "first step", "threshold": 0.5},
    "triton.Requests.time_request": {"pretty_name": "requests", "per": "images"},
    "triton.Requests.track_p50": {"pretty_name": "requests p50", "threshold": 0.25},
    "triton.Requests.track_p99": {"pretty_name": "requests p99", "threshold": 0.25},
}


@dataclass(frozen=True, order=True)
class Row:
    """One benchmark with one value of each of its parameters."""

    benchmark: str
    """As asv identifies it: module.Class.method."""
    parameters: tuple[str, ...] = ()
    """Their reprs, as asv stores them."""

    def __str__(self) -> str:
        """The text that asv's --bench and our --select match."""
        return f"{self.benchmark}({', '.join(self.parameters)})" if self.parameters else self.benchmark

    @property
    def values(self) -> list[str]:
        """The parameters without the quotes of a text."""
        return [text[1:-1] if text[:1] == text[-1:] == "'" else text for text in self.parameters]


class Metric(Record):
    """An entry of asv's benchmarks.json. What it does not declare is as in asv, where smaller is better."""

    model_config = ConfigDict(extra="ignore")

    name: str
    version: str | None = None
    type: str = "track"
    param_names: list[str] = Field(default_factory=list)
    params: list[list[str]] = Field(default_factory=list)
    timeout: float | None = None
    setup_cache_key: str | None = None
    setup_cache_timeout: float | None = None
    shared_process: str | None = None
    """The class whose track_ methods may run in the process of its time_ method."""
    # zoo.bench.base.metric describes these.
    pretty_name: str | None = None
    unit: str = "unit"
    better: Literal["lower", "higher"] = "lower"
    per: str | None = None
    per_when: dict[str, str] = Field(default_factory=dict)
    threshold: float | None = Field(None, ge=0, le=1)
    limit: float | None = None

    @property
    def follows_machine(self) -> bool:
        """Whether its declared unit is a time or a rate, which a slower machine makes worse."""
        return bool(_TIME_OR_RATE.fullmatch(self.unit))

    def rows(self) -> list[Row]:
        return [Row(self.name, parameters) for parameters in product(*self.params)]

    def parameters(self, row: Row) -> dict[str, str]:
        """By name. A row from before a parameter was added at the end lacks that one."""
        unnamed = [f"param{number + 1}" for number in range(len(self.param_names), len(row.parameters))]
        return dict(zip([*self.param_names, *unnamed], row.values, strict=False))

    def title(self, row: Row) -> str:
        """Such as "predictor resnet50 batch=1"."""
        words = [self.pretty_name or self.name]
        for key, value in self.parameters(row).items():
            if key in _SELF_EXPLAINING:
                words.append(value)
            elif (key, value) != ("device", "cpu"):
                words.append(f"{key}={value}")
        return " ".join(words)

    def cost(self, value: float) -> float:
        """A positive value, turned so that less is better."""
        return 1 / value if self.better == "higher" else value

    def loss(self, before: float, after: float) -> float:
        """By how much `after` is worse, in the metric's own unit."""
        return before - after if self.better == "higher" else after - before

    def shown_unit(self, row: Row) -> str:
        if self.per:
            items = next((self.per_when[value] for value in row.values if value in self.per_when), self.per)
            return f"{items}/s"
        return {"bytes": "MiB", "seconds": "s"}.get(self.unit, self.unit)

    def shown(self, value: float) -> float:
        """In the shown unit: a time per item reads best as a rate."""
        if self.per:
            return 1 / value if value else float("inf")
        return value / 2**20 if self.unit == "bytes" else value


def compile_selection(pattern: str | None) -> re.Pattern[str]:
    """For --select, which is searched for in a row's text, as a pattern and as it stands."""
    try:
        return re.compile(f"{pattern}|{re.escape(pattern)}" if pattern else "")
    except re.error as error:
        raise ZooError(f"--select {pattern!r} is not a valid pattern: {error}") from None


def parse_metric(name: str, entry: Mapping[str, Any]) -> Metric:
    declared = {} if "better" in entry else _DECLARED_FOR_FORMAT_1.get(name, {})
    return parse_record(Metric, {**declared, **entry, "name": name}, f"the benchmark {name}")
