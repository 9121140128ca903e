"""The gates: which result each one is held to. They are worked out afresh from the whole history every time."""

from collections import defaultdict
from dataclasses import dataclass, replace

from zoo.bench.history.hardware import Hardware
from zoo.bench.history.measurements import Measurement, Run
from zoo.bench.history.reading import History
from zoo.bench.judging import Ruling, against_limit, against_reference
from zoo.bench.metrics import Row

Series = tuple[Row, str]
"""A row on a stack."""


@dataclass(frozen=True, eq=False, repr=False)
class Standing:
    """One result at its gate."""

    measurement: Measurement
    reference: Measurement | None
    """What it is held to: its series' level, or while there is none, the version before."""
    ruling: Ruling
    is_accepted: bool
    previous: "Standing | None"
    """The one before in its series, on this hardware."""

    @property
    def is_red(self) -> bool:
        return self.ruling.verdict != "pass" and not self.is_accepted


def all_standings(history: History, threshold: float) -> list[Standing]:
    """In the history's order."""
    gates = _Gates(history, threshold)
    return [gates.admit(measurement) for measurement in history.measurements]


def latest_standings(standings: list[Standing], hardware: Hardware) -> list[Standing]:
    """The last of each series on that hardware, by row and then from old Paddle to new."""
    latest = {
        (each.measurement.row, each.measurement.stack): each
        for each in standings
        if each.measurement.run.hardware == hardware
    }
    return sorted(latest.values(), key=lambda each: (each.measurement.row, each.measurement.run.age))


class _Gates:
    def __init__(self, history: History, threshold: float) -> None:
        self._accepted = history.accepted
        self._threshold = threshold
        self._levels: dict[Series, dict[Hardware, Measurement]] = defaultdict(dict)
        self._last_measured: dict[tuple[Row, Hardware], dict[str, Standing]] = defaultdict(dict)
        self._last: dict[tuple[Series, Hardware], Standing] = {}

    def admit(self, measurement: Measurement) -> Standing:
        series = measurement.row, measurement.stack
        hardware = measurement.run.hardware
        reference, ruling = self._judge(measurement)
        standing = Standing(
            measurement, reference, ruling, measurement.id in self._accepted, self._last.get((series, hardware))
        )
        self._last[series, hardware] = standing
        if measurement.state == "measured":
            self._last_measured[measurement.row, hardware][measurement.stack] = standing
            if standing.is_accepted:
                self._levels[series] = {hardware: measurement}  # other hardware is now held to this build too
            elif ruling.verdict == "pass":
                self._levels[series].setdefault(hardware, measurement)
        return standing

    def _judge(self, measurement: Measurement) -> tuple[Measurement | None, Ruling]:
        if measurement.state == "failed":
            return None, Ruling("fail", remark=measurement.error or "")
        before = self._last_measured[measurement.row, measurement.run.hardware].get(measurement.stack)
        if measurement.state == "skipped":
            if before and before.is_red:
                return None, Ruling("inconclusive", remark="it has not recovered, and is now skipped")
            return None, Ruling("pass")
        if measurement.metric.limit is not None:
            return None, against_limit(measurement)
        reference = self._level(measurement) or self._version_before(measurement)
        if reference is None:
            return None, Ruling("pass")
        ruling = against_reference(reference, measurement, self._threshold)
        if before and before.is_red and not measurement.remeasurement(reference):
            ruling = replace(ruling, is_suspect=True)  # a recovery needs the same evidence as the alarm did
        return reference, ruling

    def _level(self, measurement: Measurement) -> Measurement | None:
        """On other hardware a level's figure means nothing, but its build can be measured here."""
        levels = self._levels[measurement.row, measurement.stack]
        return levels.get(measurement.run.hardware) or next(iter(levels.values()), None)

    def _version_before(self, measurement: Measurement) -> Measurement | None:
        others = [each.measurement for each in self._last_measured[measurement.row, measurement.run.hardware].values()]
        older = [each for each in others if _precedes(each.run, measurement.run)]
        return max(older, key=lambda each: each.run.age, default=None)


def _precedes(old: Run, new: Run) -> bool:
    """Whether `old` is another column that differs only by an older Paddle, or only by an older DALI."""
    if old.column.name == new.column.name or (old.column.data, old.column.others) != (
        new.column.data,
        new.column.others,
    ):
        return False
    if old.column.dali == new.column.dali:
        return bool(old.paddle_version and new.paddle_version and old.paddle_version < new.paddle_version)
    same_paddle = old.column.paddle == new.column.paddle
    return bool(same_paddle and old.dali_version and new.dali_version and old.dali_version < new.dali_version)
