"""One row of the peer table: ours and its fastest peer take turns, and their outputs must agree."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from checkpoints.checkpoint import Array
from zoo.bench.peers.table import PeerRow
from zoo.bench.remote import RemoteWorkload
from zoo.bench.workloads import Case
from zoo.core.agreement import Agreement, agreement
from zoo.core.ratios import compare
from zoo.core.timing import Timer, take_turns, typical
from zoo.runtime.workers import Worker

Status = Literal["met", "missed", "wrong", ""]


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
    """Between our output and that of the peer which is furthest from it."""
    status: Status
    """met or missed by the ratio; wrong if the outputs disagree; empty for a row without a target."""


def compare_row(row: PeerRow, budget: float) -> PeerComparison:
    """`budget` is the seconds of timing. The trial that picks the fastest peer is no part of the ratio."""
    with ExitStack() as resources:
        ours = _start(row.ours, {}, resources)
        peers = {name: _start(case, row.peer_variables, resources) for name, case in row.peers.items()}
        fastest = _fastest(peers)
    agreements = _agreements(row, ours.output, {name: peer.output for name, peer in peers.items()})
    speed = compare(partial(_start, row.peers[fastest], row.peer_variables), partial(_start, row.ours, {}), budget)
    ratio = row.peer_items_per_item * speed.ratio
    return PeerComparison(
        name=row.name,
        peer=fastest,
        ratio=ratio,
        low=row.peer_items_per_item * speed.low,
        high=row.peer_items_per_item * speed.high,
        target=row.target,
        ours_per_second=speed.candidate_per_second,
        peer_per_second=speed.baseline_per_second,
        difference=max((each.difference for each in agreements), default=None),
        status=_status(row, ratio, agreements),
    )


def _start(case: Case, variables: Mapping[str, str], resources: ExitStack) -> RemoteWorkload:
    return RemoteWorkload(resources.enter_context(Worker(variables=variables)), case, resources)


def _fastest(peers: Mapping[str, Timer]) -> str:
    names = list(peers)
    if len(names) == 1:
        return names[0]
    samples = take_turns(list(peers.values()), seconds=0, least_rounds=2)
    seconds = dict(zip(names, map(typical, samples), strict=True))
    return min(names, key=seconds.__getitem__)


def _agreements(row: PeerRow, ours: Array, theirs: Mapping[str, Array]) -> list[Agreement]:
    if row.tolerance is None:
        return []
    tolerance = row.tolerance * max(1.0, float(np.abs(ours).mean()))
    return [agreement(name, output, ours, tolerance, pictures=row.pictures) for name, output in theirs.items()]


def _status(row: PeerRow, ratio: float, agreements: list[Agreement]) -> Status:
    if not all(each.passed for each in agreements):
        return "wrong"
    if row.target is None:
        return ""
    return "met" if ratio >= row.target else "missed"
