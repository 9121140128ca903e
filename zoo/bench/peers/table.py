"""The table of `zoo bench peers`: each of our default paths, its peers, and the speed that it aims at."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from checkpoints.card import DEFAULT_CARD, Card, load_card
from zoo.bench.host_loaders import HOST_LOADERS
from zoo.bench.inputs import input_files, kinds_lacking
from zoo.bench.peers.engines import ONNX_PACKAGES, MatrixProduct, OnnxRuntime, OpenVino, PaddleVision
from zoo.bench.peers.optimisations import optimisation_rows
from zoo.bench.peers.programs import Programs
from zoo.bench.peers.pytorch import PyTorch
from zoo.bench.peers.readers import Frames
from zoo.bench.peers.reference import ReferenceBatch
from zoo.bench.peers.row import OURS, PeerRow, PlannedRow
from zoo.bench.peers.tiny import TinyLoading, tiny_card
from zoo.bench.peers.tuned import tsm_weights, tuned_resnet_rows, tuned_tsm_row
from zoo.bench.workloads import Burst, Inference, Loading, Serving, TrainingStep
from zoo.core.agreement import TOLERANCE
from zoo.models.sources import source_of

RESNET50_GFLOP = 8.18  # 4.09 G multiply-adds at 224 pixels, by direct convolution
_BATCH = 8
_REQUESTS = 48
# DALI's plain pipeline rounds the crop differently, and so agrees on a picture only to a few grey levels.
_PICTURE_TOLERANCE = 0.15
# About half a grey level. On photos DALI is off by 0.003, another filter by over 0.02, and no antialiasing by 0.05.
_RECIPE_TOLERANCE = 0.01
# Those of the host loaders' libraries that antialias, at their best.
_HOST_LIBRARIES = ("pillow-region", "opencv-torch")
_FRAME_TOLERANCE = 0.02
_LOSS_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Inputs:
    """What the user gave. docs/peers.md says what each is for."""

    images: Path | None = None
    clips: Path | None = None
    labelled: Sequence[Path] = ()
    calibration: Path | None = None
    calibration_clips: Path | None = None


def every_row(inputs: Inputs, resources: ExitStack) -> list[PeerRow | PlannedRow]:
    """The programs that the rows write last as long as `resources`."""
    resnet = load_card(DEFAULT_CARD)
    tsm = load_card("tsm.k400_fluid")
    resnet_programs = Programs(resnet, source_of(resnet).load_weights, resources)
    tsm_programs = Programs(tsm, partial(tsm_weights, tsm, resnet), resources)
    return [
        *tuned_resnet_rows(resnet_programs, _BATCH, inputs.labelled, inputs.calibration),
        tuned_tsm_row(tsm_programs, inputs.clips, inputs.calibration_clips),
        *resnet_rows(resnet_programs, inputs.images),
        *image_rows(resnet, inputs.images),
        *video_rows(tsm, inputs.clips),
        *optimisation_rows(resnet, tsm, _BATCH),
        *tiny_rows(),
    ]


def stand_ins(rows: Sequence[PeerRow | PlannedRow], inputs: Inputs) -> list[str]:
    """A note for each kind of file that these rows read, and that the user did not give."""
    read = {row.reads for row in rows if isinstance(row, PeerRow)}
    kinds = [("photos", "images", inputs.images), ("clips", "clips", inputs.clips)]
    return [
        f"generated {word} stood in for real ones"
        for word, kind, given in kinds
        if kind in read and (not given or kind in kinds_lacking(given))
    ]


def image_rows(resnet: Card, images: Path | None) -> list[PeerRow]:
    evaluation = Loading(resnet, batches=8, data=images)
    training = replace(evaluation, training=True)
    return [
        PeerRow(
            name="image evaluation, against DALI",
            target=1.4,
            ours=evaluation,
            peers={"whole-image decode": replace(evaluation, loader="plain")},
            tolerance=_PICTURE_TOLERANCE,
            pictures=True,
            reads="images",
        ),
        against_host_loaders("image evaluation, against host loaders", evaluation),
        PeerRow(
            name="image training, against DALI",
            target=1.0,
            ours=training,
            peers={"plain pipeline": replace(training, loader="plain")},
            tolerance=None,  # each draws its own crops
            reads="images",
        ),
        against_host_loaders("image training", training),
    ]


def against_host_loaders(name: str, ours: Loading) -> PeerRow:
    libraries = {loader: library for loader, (library, _) in HOST_LOADERS.items() if library in _HOST_LIBRARIES}
    references = {
        loader: ReferenceBatch(ours, whole_pixels=ours.training and library == "opencv-torch")
        for loader, library in libraries.items()
    }
    return PeerRow(
        name=name,
        target=1.3,
        ours=ours,
        peers={loader: replace(ours, loader=loader) for loader in libraries},
        tolerance=_RECIPE_TOLERANCE,
        pictures=True,
        references={OURS: ReferenceBatch(ours), **references},
        reads="images",
    )


def tiny_rows() -> list[PeerRow]:
    evaluation = TinyLoading(tiny_card())
    training = replace(evaluation, training=True)
    return [
        PeerRow(
            name="tiny JPEGs for evaluation, against DALI",
            target=0.8,
            ours=evaluation,
            peers={"plain pipeline": replace(evaluation, loader="plain")},
            tolerance=_PICTURE_TOLERANCE,
            pictures=True,
        ),
        PeerRow(
            name="tiny JPEGs for training, against DALI",
            target=0.8,
            ours=training,
            peers={"plain pipeline": replace(training, loader="plain")},
            tolerance=None,  # each draws its own crops
        ),
    ]


def video_rows(tsm: Card, clips: Path | None) -> list[PeerRow]:
    clip_count = min(4, len(input_files(video=True, data=clips)))
    frames = Frames(tsm, loader="ours", batch_size=clip_count, batches=1, data=clips)
    return [
        PeerRow(
            name="8 frames of a clip, against decoding all",
            target=1.8,
            ours=frames,
            peers={"OpenCV": replace(frames, loader="everything")},
            tolerance=_FRAME_TOLERANCE,
            pictures=True,
            reads="clips",
        ),
        PeerRow(
            name="8 frames of a clip, against decord",
            target=1.2,
            ours=frames,
            peers={"decord": replace(frames, loader="decord")},
            tolerance=_FRAME_TOLERANCE,
            pictures=True,
            reads="clips",
            needs=("decord",),
        ),
    ]


def against_engines(programs: Programs, batch_size: int, name: str) -> PeerRow:
    card = programs.card
    return PeerRow(
        name=name,
        target=1.0,
        ours=Inference(card, batch_size, real_weights=True),
        peers={
            "OpenVINO": OpenVino(card, batch_size, programs.onnx),
            "ONNX Runtime": OnnxRuntime(card, batch_size, programs.onnx),
        },
        tolerance=TOLERANCE,
    )


def resnet_rows(programs: Programs, images: Path | None) -> list[PeerRow | PlannedRow]:
    resnet = programs.card
    inference = Inference(resnet, _BATCH, real_weights=True)
    training = TrainingStep(resnet, _BATCH, real_weights=True)
    photos = tuple(input_files(video=False, data=images)[:_REQUESTS])
    pytorch = partial(PyTorch, resnet, _BATCH, real_weights=True)
    return [
        PlannedRow(
            name="ResNet50 inference, against engines",
            prepare=partial(against_engines, programs, _BATCH),
            needs=(*ONNX_PACKAGES, "onnxruntime", "openvino"),
        ),
        PeerRow(
            name="ResNet50 inference, against PyTorch",
            target=1.1,
            ours=inference,
            peers={
                "PyTorch frozen": pytorch(),
                "PyTorch frozen, channels_last": pytorch(channels_last=True),
                # The compiler lays its convolutions out channels last whichever it is given.
                "PyTorch compiled, channels_last": pytorch(channels_last=True, fusion="compiled"),
            },
            tolerance=TOLERANCE,
            needs=("torch",),
        ),
        PeerRow(
            name="ResNet50 through Triton, JPEG in",
            target=0.9,
            ours=Serving(resnet, real_weights=True, requests=_REQUESTS, files=photos),
            peers={"in-process predictor": Burst(inference, _REQUESTS // _BATCH)},
            tolerance=None,
            reads="images",
        ),
        PeerRow(
            name="ResNet50 training, against Paddle",
            target=None,
            ours=training,
            peers={"paddle.vision": PaddleVision(resnet, _BATCH, real_weights=True)},
            tolerance=_LOSS_TOLERANCE,
        ),
        PeerRow(
            name="ResNet50 training, against PyTorch",
            target=1.0,
            ours=training,
            peers={
                "PyTorch": pytorch(training=True),
                "PyTorch channels_last": pytorch(training=True, channels_last=True),
            },
            tolerance=_LOSS_TOLERANCE,
            needs=("torch",),
        ),
        PeerRow(
            name="ResNet50 inference, against the matrix-product rate",
            target=None,
            ours=inference,
            peers={"NumPy, GFLOP": MatrixProduct()},
            tolerance=None,
            peer_items_per_item=RESNET50_GFLOP,
        ),
    ]
