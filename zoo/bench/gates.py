"""The gates: which result each one is held to. They are worked out afresh from the whole history every time."""

from collections import defaultdict
from dataclasses import dataclass

from zoo.bench.history.hardware import Hardware
from zoo.bench.history.measurements import Measurement, Run
from zoo.bench.history.reading import History
from zoo.bench.judging import Ruling, against_limit, against_reference
from zoo.bench.metrics import Row

Work = tuple[Row, str | None]
"""A row, and the version of its benchmark. Only results of the same work are compared."""
Series = tuple[Row, str, Hardware]
"""A row on one line of Paddle versions and one hardware."""
_SEVERITY = {"pass": 0, "inconclusive": 1, "fail": 2}


@dataclass(frozen=True, eq=False, repr=False)
class Standing:
    """One result at its gate."""

    measurement: Measurement
    reference: Measurement | None
    """What it is held to: its level or the version before, and of both the one that it does worse against."""
    ruling: Ruling
    is_accepted: bool
    previous: "Standing | None"
    """The one before in its series, if that is of the same work."""
    is_superseded: bool = False
    """Whether it is of a nightly, and a later run has a newer one."""

    @property
    def is_red(self) -> bool:
        return self.ruling.verdict != "pass" and not self.is_accepted and not self.is_superseded


def all_standings(history: History, threshold: float) -> list[Standing]:
    """Of the benchmarks' present versions, in the history's order."""
    gates = _Gates(history, threshold)
    standings = [gates.admit(measurement) for measurement in history.measurements]
    return [each for each in standings if not each.measurement.is_outdated]


class _Gates:
    def __init__(self, history: History, threshold: float) -> None:
        self._accepted = history.accepted
        self._threshold = threshold
        self._last: dict[Series, Standing] = {}
        self._levels: dict[tuple[Work, str], dict[Hardware, Measurement]] = defaultdict(dict)
        """By work and line."""
        self._predecessors: dict[Work, dict[tuple[str, Hardware], Measurement]] = defaultdict(dict)
        """The last result of each stack that a newer one may be held to."""
        self._vetted: set[tuple[Work, str]] = set()
        """The stacks that have passed against the version before, or were accepted against it."""
        self._unrecovered: dict[Series, Work] = {}
        """The series that have a loss, and the work that it was found in."""

    def admit(self, measurement: Measurement) -> Standing:
        series = _series(measurement)
        previous = self._last.get(series)
        if previous and _work(previous.measurement) != _work(measurement):
            previous = None
        is_vetted = (_work(measurement), measurement.stack) in self._vetted
        predecessor = None if is_vetted else self._version_before(measurement)
        reference, ruling = self._judge(measurement, previous, predecessor)
        standing = Standing(measurement, reference, ruling, measurement.id in self._accepted, previous)
        self._last[series] = standing
        if measurement.state == "measured":
            self._remember(standing, predecessor)
        elif standing.is_accepted:
            self._unrecovered.pop(series, None)
        return standing

    def _judge(
        self, measurement: Measurement, previous: Standing | None, predecessor: Measurement | None
    ) -> tuple[Measurement | None, Ruling]:
        if measurement.state == "failed":
            return None, Ruling("fail", remark=measurement.error or "")
        if measurement.state == "skipped":
            return None, _skip_ruling(previous, predecessor)
        if measurement.metric.limit is not None:
            return None, against_limit(measurement)
        lost_in = self._unrecovered.get(_series(measurement))
        if lost_in not in (None, _work(measurement)):
            return None, Ruling("inconclusive", remark="the benchmark was edited before it had recovered")
        rulings = [
            (reference, against_reference(reference, measurement, self._threshold, was_red=lost_in is not None))
            for reference in filter(None, [predecessor, self._level(measurement)])
        ]
        if not rulings:
            return None, Ruling("pass")
        return max(rulings, key=lambda each: (_SEVERITY[each[1].verdict], each[1].is_suspect))

    def _remember(self, standing: Standing, predecessor: Measurement | None) -> None:
        measurement = standing.measurement
        run = measurement.run
        work = _work(measurement)
        if not (standing.is_red and run.is_named_nightly):  # or the next nightly would pass by being as slow
            self._predecessors[work][measurement.stack, run.hardware] = measurement
        if standing.is_red:
            if measurement.metric.limit is None:
                self._unrecovered.setdefault(_series(measurement), work)
            return
        self._unrecovered.pop(_series(measurement), None)
        if standing.is_accepted:
            self._levels[work, run.line].clear()  # other hardware is now held to this build too
        self._levels[work, run.line].setdefault(run.hardware, measurement)
        if predecessor:
            self._vetted.add((work, measurement.stack))

    def _level(self, measurement: Measurement) -> Measurement | None:
        """On other hardware a level's figure means nothing, but its build can be measured here."""
        levels = self._levels[_work(measurement), measurement.run.line]
        return levels.get(measurement.run.hardware) or next(iter(levels.values()), None)

    def _version_before(self, measurement: Measurement) -> Measurement | None:
        """From other hardware only where its build can be measured here."""
        run = measurement.run
        older = [
            each
            for each in self._predecessors[_work(measurement)].values()
            if _precedes(each.run, run) and (run.record or each.run.hardware == run.hardware)
        ]
        return max(older, key=lambda each: (each.run.age, each.run.hardware == run.hardware), default=None)


def _work(measurement: Measurement) -> Work:
    return measurement.row, measurement.metric.version


def _series(measurement: Measurement) -> Series:
    return measurement.row, measurement.run.line, measurement.run.hardware


def _skip_ruling(previous: Standing | None, predecessor: Measurement | None) -> Ruling:
    """asv takes a NaN and a NotImplementedError for a skip, and either may be a fault."""
    if previous and previous.measurement.state == "skipped":
        return previous.ruling if previous.is_red else Ruling("pass")
    if previous:
        return Ruling("inconclusive", remark="it ran before, and is now skipped or NaN")
    if predecessor:
        return Ruling("inconclusive", remark=f"it ran on Paddle {predecessor.stack}, and is skipped or NaN here")
    return Ruling("pass")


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
