"""The rows of our fastest precision that keeps the accuracy."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from checkpoints.architectures.resnet.topology import FC_BIAS, FC_WEIGHT
from checkpoints.card import Card
from checkpoints.weights import Weights, fresh_weights
from zoo.bench.inputs import kinds_lacking
from zoo.bench.peers.choice import Contest
from zoo.bench.peers.engines import ONNX_PACKAGES
from zoo.bench.peers.processor import has_bfloat16, has_vnni, speed_flags
from zoo.bench.peers.programs import Programs
from zoo.bench.peers.row import PeerRow, PlannedRow
from zoo.bench.peers.samples import Sample, divide, labelled_samples, unlabelled_samples
from zoo.models.sources import source_of

_HEAD_SEED = 400
_TSM_NOTE = (
    "TSM is tuned on ResNet50's backbone under a seeded head, not on its published weights: "
    "its answers are compared with float32's, and say nothing of accuracy on Kinetics"
)
_NNCF_NOTE = "OpenVINO's INT8 is that of `nncf.quantize`; NNCF's own search for layers to leave in float is not run"


def resnet_target(flags: Collection[str]) -> float:
    return 2.7 if has_vnni(flags) else 1.4


def tsm_target(flags: Collection[str]) -> float:
    return 2.0 if has_vnni(flags) or has_bfloat16(flags) else 1.3


def tuned_resnet_rows(
    programs: Programs, batch_size: int, labelled: Sequence[Path], calibration: Path | None
) -> list[PlannedRow]:
    @cache
    def contest() -> Contest:
        return _contest(programs, batch_size, labelled_samples(programs.card, labelled), calibration, points=1)

    lacks = "" if labelled else "pass labelled ImageNet photos, as in --labelled val_list.txt"
    return [
        PlannedRow(
            name="ResNet50 tuned, against float32",
            prepare=lambda name: _against_default(contest(), resnet_target(speed_flags()), name),
            lacks=lacks,
        ),
        PlannedRow(
            name="ResNet50 tuned, against OpenVINO",
            prepare=lambda name: _against_openvino(contest(), name),
            needs=(*ONNX_PACKAGES, "openvino", "nncf"),
            lacks=lacks,
        ),
    ]


def tuned_tsm_row(programs: Programs, clips: Path | None, calibration: Path | None) -> PlannedRow:
    has_clips = clips is not None and (clips.is_file() or "clips" not in kinds_lacking(clips))
    return PlannedRow(
        name="TSM tuned, against float32",
        prepare=partial(_tuned_tsm, programs, clips, calibration),
        lacks="" if has_clips else "pass real clips, as in --clips clips/",
    )


def tsm_weights(tsm: Card, resnet: Card) -> Weights:
    """A trained backbone, so that the activations are as hard to quantise as real ones, under a seeded head."""
    fresh = fresh_weights(tsm.topology, 0, tsm.scheme)
    random = np.random.RandomState(_HEAD_SEED)
    head = {name: 0.5 * random.standard_normal(fresh.tensors[name].shape) for name in (FC_WEIGHT, FC_BIAS)}
    backbone = source_of(resnet).load_weights().tensors
    return replace(fresh, tensors=backbone | {name: tensor.astype(np.float32) for name, tensor in head.items()})


def _tuned_tsm(programs: Programs, clips: Path | None, calibration: Path | None, name: str) -> PeerRow:
    assert clips
    contest = _contest(programs, 1, unlabelled_samples(programs.card, clips), calibration, points=0)
    row = _against_default(contest, tsm_target(speed_flags()), name)
    return replace(row, notes=(_TSM_NOTE, *row.notes))


def _contest(
    programs: Programs, batch_size: int, given: Sequence[Sample], calibration: Path | None, points: int
) -> Contest:
    for_calibration = unlabelled_samples(programs.card, calibration) if calibration else None
    return Contest(programs, batch_size, divide(programs.card.recipe, given, for_calibration), points)


def _against_default(contest: Contest, target: float, name: str) -> PeerRow:
    ours = contest.ours
    return PeerRow(
        name=name,
        target=target,
        ours=ours.case,
        peers={"our float32": contest.default},
        tolerance=None,  # their answers have been compared
        precisions=ours.precisions,
        notes=ours.notes,
    )


def _against_openvino(contest: Contest, name: str) -> PeerRow:
    ours, theirs = contest.ours, contest.openvino
    return PeerRow(
        name=name,
        target=1.2,
        ours=ours.case,
        peers={f"OpenVINO {theirs.case.precision}": theirs.case},
        tolerance=None,
        precisions=ours.precisions + theirs.precisions,
        notes=(*ours.notes, *theirs.notes, _NNCF_NOTE),
    )
