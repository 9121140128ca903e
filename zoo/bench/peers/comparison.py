"""One row of the peer table: ours and its fastest peer take turns, and their outputs must agree."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from checkpoints.checkpoint import Array
from zoo.bench.peers.processor import speed_flags
from zoo.bench.peers.row import OURS, PeerRow, ScoredPrecision, Table
from zoo.bench.peers.sides import fastest, start, start_peer
from zoo.bench.remote import RemoteWorkload
from zoo.core.agreement import Agreement, agreement
from zoo.core.ratios import compare
from zoo.runtime.workers import WorkerError

Status = Literal["met", "missed", "undecided", "wrong", ""]


@dataclass(frozen=True)
class PeerComparison:
    name: str
    peer: str
    ratio: float
    low: float
    high: float
    target: float | None
    ours_per_second: float
    peer_per_second: float
    difference: float | None
    """Of the output that is furthest from ours, or from the reference's where the row has one."""
    status: Status
    """met, missed or undecided by the interval; wrong if the outputs disagree; empty for a row without a target."""
    table: Table = "peers"
    """"optimisations" where the peer is ours without one of them."""
    precisions: tuple[ScoredPrecision, ...] = ()
    """For a tuned row, those from which its sides were chosen."""
    cpu_flags: tuple[str, ...] = ()
    """Those of the processor's that decide what a precision gains."""
    notes: tuple[str, ...] = ()


def compare_row(row: PeerRow, budget: float) -> PeerComparison:
    """`budget` is the seconds of timing. The trial that picks the fastest peer is no part of the ratio."""
    sides = _Sides(row)
    peer = sides.fastest_peer()
    speed = compare(partial(sides.start, peer), partial(sides.start, OURS), budget)
    ratio, low, high = (row.peer_items_per_item * each for each in (speed.ratio, speed.low, speed.high))
    agreements = _agreements(row, sides.outputs)
    wrong = [
        f"{row.name}: {each.name} is off by {each.difference:.3g}, and the tolerance is {each.tolerance:.3g}"
        for each in agreements
        if not each.passed
    ]
    return PeerComparison(
        name=row.name,
        peer=peer,
        ratio=ratio,
        low=low,
        high=high,
        target=row.target,
        ours_per_second=speed.candidate_per_second,
        peer_per_second=speed.baseline_per_second,
        difference=max((each.difference for each in agreements), default=None),
        status="wrong" if wrong else against_target(low, high, row.target),
        table=row.table,
        precisions=row.precisions,
        cpu_flags=speed_flags(),
        notes=(*row.notes, *sides.notes, *wrong),
    )


def against_target(low: float, high: float, target: float | None) -> Status:
    """Met or missed only where the whole interval lies on one side of the target."""
    if target is None:
        return ""
    if low > target:
        return "met"
    return "missed" if high < target else "undecided"


class _Sides:
    """Starts a row's processes by name, and keeps what each side's first step returned."""

    def __init__(self, row: PeerRow) -> None:
        self._row = row
        self.outputs: dict[str, Array] = {}
        self.notes: list[str] = []

    def start(self, name: str, resources: ExitStack) -> RemoteWorkload:
        row = self._row
        side = (
            start(row.ours, resources) if name == OURS else start_peer(row.peers[name], resources, row.peer_variables)
        )
        self.outputs.setdefault(name, side.output)
        return side

    def fastest_peer(self) -> str:
        names = list(self._row.peers)
        if len(names) == 1:
            return names[0]
        with ExitStack() as resources:
            running = {}
            for name in names:
                try:
                    running[name] = self.start(name, resources)
                except WorkerError as error:
                    is_the_last_hope = name == names[-1] and not running
                    if error.kind != "refused" or is_the_last_hope:
                        raise
                    self.notes.append(f"{name} is left out: {error}")
            return fastest(running)


def _agreements(row: PeerRow, outputs: Mapping[str, Array]) -> list[Agreement]:
    if row.tolerance is None:
        return []
    tolerance = row.tolerance * max(1.0, float(np.abs(outputs[OURS]).mean()))
    expected = _expected(row, outputs)
    return [agreement(name, outputs[name], each, tolerance, pictures=row.pictures) for name, each in expected.items()]


def _expected(row: PeerRow, outputs: Mapping[str, Array]) -> dict[str, Array]:
    if not row.references:
        return {name: outputs[OURS] for name in outputs if name != OURS}
    with ExitStack() as resources:
        of_cases = {case: start(case, resources).output for case in {row.references[name] for name in outputs}}
    return {name: of_cases[row.references[name]] for name in outputs}
