"""The second table: ours against ours without one optimisation. These rows have no target."""

from collections.abc import Mapping

from checkpoints.card import Card
from serving.cpu import SWITCH
from zoo.bench.peers.engines import TemporalShift
from zoo.bench.peers.row import PeerRow
from zoo.bench.workloads import Case, Inference, TrainingStep
from zoo.core.agreement import TOLERANCE


def optimisation_rows(resnet: Card, tsm: Card, batch_size: int) -> list[PeerRow]:
    training = TrainingStep(resnet, batch_size, real_weights=True)
    return [
        *(
            _row(f"TSM inference, batch {size}", Inference(tsm, size), {"temporal_shift": TemporalShift(tsm, size)})
            for size in (1, 4)
        ),
        _row("ResNet50 training, our process settings", training, {f"{SWITCH}=0": training}, {SWITCH: "0"}),
    ]


def _row(name: str, ours: Case, without: Mapping[str, Case], variables: Mapping[str, str] | None = None) -> PeerRow:
    """`variables` are for the process `without` the optimisation."""
    return PeerRow(
        name=name,
        target=None,
        ours=ours,
        peers=without,
        tolerance=TOLERANCE,
        peer_variables=variables or {},
        table="optimisations",
    )
