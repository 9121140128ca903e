"""`zoo bench peers`: each of our default paths against its peers, interleaved, with the outputs checked."""

import importlib.util
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from checkpoints.card import DEFAULT_CARD, Card, load_card
from checkpoints.errors import ZooError
from checkpoints.loading import fetch
from checkpoints.progress import Progress, silent
from serving.cpu import SWITCH
from zoo.peers.engines import MatrixProduct, OnnxRuntime, OpenVino, PaddleVision, TemporalShift
from zoo.peers.pytorch import PyTorch
from zoo.peers.readers import Frames, WholeImageDali
from zoo.reports.folder import choose_folder, write_run
from zoo.runtime.workers import Worker
from zoo.workloads.catalogue import Case, Inference, Loading, Serving, TrainingStep
from zoo.workloads.inputs import input_files
from zoo.workloads.ratios import interleave
from zoo.workloads.remote import RemoteWorkload

RESNET50_GFLOP = 8.18  # 4.09 G multiply-adds at 224 pixels, by direct convolution


@dataclass(frozen=True)
class Row:
    name: str
    target: float | None
    ours: Case
    peers: dict[str, Case]
    """The fastest of them is the one that counts."""
    tolerance: float | None
    """Of the mean absolute difference between the outputs. None where the two do different work."""
    needs: tuple[str, ...] = ()
    peer_variables: dict[str, str] = field(default_factory=dict)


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
    status: str
    """met or missed by the median; wrong if the outputs disagree."""


@dataclass(frozen=True)
class Peers:
    verdict: str
    reason: str
    comparisons: list[PeerComparison]
    notes: list[str]
    folder: Path

    def rows(self) -> list[list[str]]:
        return [["work", "peer", "ours/s", "peer/s", "ratio [95%]", "target", ""]] + [
            [
                c.name,
                c.peer,
                f"{c.ours_per_second:.3g}",
                f"{c.peer_per_second:.3g}",
                f"{c.ratio:.2f}x [{c.low:.2f}, {c.high:.2f}]",
                f"{c.target}x" if c.target else "-",
                c.status,
            ]
            for c in self.comparisons
        ]


def _rows(resnet: Card, tsm: Card, images: Path | None, clips: Path | None) -> list[Row]:
    evaluation = Loading(resnet, batches=8, data=images)
    training, frames = (
        replace(evaluation, training=True),
        Frames(tsm, loader="ours", batch_size=min(4, len(input_files(True, clips))), batches=1, data=clips),
    )
    hosts = [library + way for library in ("pillow", "opencv") for way in ("", "-dataloader")]
    model: dict[str, Any] = {"card": resnet, "batch_size": 8, "real_weights": True}
    inference, step, layouts = (
        Inference(**model),
        TrainingStep(**model),
        {"PyTorch": False, "PyTorch channels_last": True},
    )
    engines: dict[str, Case] = {"OpenVINO": OpenVino(**model), "ONNX Runtime": OnnxRuntime(**model)}
    served = Serving(resnet, real_weights=True, requests=48, files=tuple(input_files(False, images)[:48]))
    # Loaders that resample or round the crop differently agree on a picture only to a few grey levels.
    return [
        Row(
            "image evaluation, against DALI",
            1.4,
            evaluation,
            {"whole-image decode": WholeImageDali(**vars(evaluation))},
            0.15,
        ),
        Row(
            "image evaluation, against host loaders",
            1.7,
            evaluation,
            {n: replace(evaluation, loader=n) for n in hosts},
            0.15,
        ),
        Row("image training", 1.7, training, {n: replace(training, loader=n) for n in hosts}, 0.15),
        Row(
            "8 frames of a clip, against decoding all",
            1.8,
            frames,
            {"OpenCV": replace(frames, loader="everything")},
            0.02,
        ),
        Row(
            "8 frames of a clip, against decord",
            1.2,
            frames,
            {"decord": replace(frames, loader="decord")},
            0.02,
            ("decord",),
        ),
        *(
            Row(f"TSM inference, batch {n}", 1.5, Inference(tsm, n), {"temporal_shift": TemporalShift(tsm, n)}, 1e-4)
            for n in (1, 4)
        ),
        Row(
            "ResNet50 inference, against PyTorch",
            1.4,
            inference,
            {n: PyTorch(**model, channels_last=last) for n, last in layouts.items()},
            1e-4,
            ("torch",),
        ),
        Row("ResNet50 inference, against engines", 1.0, inference, engines, 1e-4, ("onnx", "onnxruntime", "openvino")),
        Row("ResNet50 through Triton, JPEG in", 0.9, served, {"in-process predictor": inference}, None),
        Row(
            "ResNet50 training, against Paddle",
            1.5,
            step,
            {"paddle.vision": PaddleVision(**model)},
            1e-3,
            (),
            {SWITCH: "0"},
        ),
        Row(
            "ResNet50 training, against PyTorch",
            1.0,
            step,
            {n: PyTorch(**model, training=True, channels_last=last) for n, last in layouts.items()},
            1e-3,
            ("torch",),
        ),
        Row(
            "ResNet50 inference, against the matrix-product rate",
            None,
            inference,
            {"NumPy, GFLOP": MatrixProduct()},
            None,
        ),
    ]


def bench_peers(
    data: str | Path | None = None,
    clips: str | Path | None = None,
    *,
    select: str | None = None,
    budget: float = 20,
    out: str | Path | None = None,
    progress: Progress = silent,
) -> Peers:
    """A missed target is reported, and is no failure. Outputs that disagree are one."""
    folder, resnet = choose_folder(out, "peers"), load_card(DEFAULT_CARD)
    rows = _rows(resnet, load_card("tsm.k400_fluid"), Path(data) if data else None, Path(clips) if clips else None)
    if not (chosen := [row for row in rows if (select or "").lower() in row.name.lower()]):
        raise ZooError(f"no row's name holds {select!r}; there are: {'; '.join(row.name for row in rows)}")
    if lacking := sorted({package for row in chosen for package in row.needs if not importlib.util.find_spec(package)}):
        raise ZooError(f"the peers need {', '.join(lacking)}: install the `peers` extra, as in: pip install '.[peers]'")
    fetch(resnet, progress=progress)
    found = []
    for done, row in enumerate(chosen):
        progress(f"Timing: {row.name}", done, len(chosen))
        found.append(compare_row(row, budget))
    wrong, missed = ([c.name for c in found if c.status == status] for status in ("wrong", "missed"))
    notes = [
        f"generated {kind} stood in for real ones" for kind, given in (("photos", data), ("clips", clips)) if not given
    ]
    reason = (
        f"the outputs disagree: {'; '.join(wrong)}"
        if wrong
        else f"{sum(c.status == 'met' for c in found)} targets met, {len(missed)} missed"
    )
    result = Peers("fail" if wrong else "measured", reason, found, notes, folder)
    write_run(folder, "peers", result, {}, None, {"tables": {"Ours against the peers": result.rows()}})
    return result


def compare_row(row: Row, budget: float) -> PeerComparison:
    with ExitStack() as stack:
        ours = RemoteWorkload(stack.enter_context(Worker()), row.ours, stack)
        peers = {
            name: RemoteWorkload(stack.enter_context(Worker(variables=row.peer_variables)), case, stack)
            for name, case in row.peers.items()
        }
        trials = np.array([[peer() for peer in peers.values()] for _ in range(2 * (len(peers) > 1))] or [[0]])
        name = list(peers)[int(np.median(trials, 0).argmin())]
        found = interleave(peers[name], ours, budget)
    gap = (
        None
        if row.tolerance is None
        else max(float(np.abs(peer.output - ours.output).mean()) for peer in peers.values())
    )
    scale = RESNET50_GFLOP if isinstance(row.peers[name], MatrixProduct) else 1
    status = "" if row.target is None else "met" if found.ratio >= row.target else "missed"
    status = status if gap is None or gap <= (row.tolerance or 0) * max(1, np.abs(ours.output).mean()) else "wrong"
    ratio, low, high = (scale * value for value in (found.ratio, found.low, found.high))
    rates = found.candidate_per_second, found.baseline_per_second
    return PeerComparison(row.name, name, ratio, low, high, row.target, *rates, gap, status)
