"""The exports that each precision serves. INT8 and TensorRT need legacy programs, so a worker writes them."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from checkpoints.exports import NAMES
from checkpoints.formats.blobs import Blob
from checkpoints.formats.programs import read_program
from checkpoints.recipe import Recipe
from checkpoints.weights import Weights
from serving.devices import Device
from serving.paddle_import import import_paddle
from serving.programs import find_program
from zoo.core.modes import static_graph
from zoo.models.sources import source_of
from zoo.runtime.workers import Worker

TENSORRT = "tensorrt-fp16"
_CALIBRATION_BATCH = 4
_CALIBRATION_PICTURES = 32
_EXPORT_SECONDS = 1800


def precisions_of(device: Device) -> tuple[str, ...]:
    """Those below float32 that are worth trying on a device."""
    if device.is_cpu:
        return ("bfloat16", "int8")
    return (TENSORRT,) if device.is_cuda else ("float16",)


def calibration_size(recipe: Recipe) -> int:
    """How many samples INT8 is calibrated on."""
    return max(4, recipe.samples_in(_CALIBRATION_PICTURES))


def write_program(card: Card, weights: Weights, precision: str, calibration: Array | None, folder: Path) -> list[str]:
    """`calibration` holds prepared samples, and is for INT8 only. Returns notes on the program."""
    if precision == "int8":
        with Worker(mode="legacy") as worker:
            worker.call(_write_quantised, card, weights, calibration, folder, seconds=_EXPORT_SECONDS)
    elif precision == TENSORRT:
        with Worker(mode="legacy") as worker:
            worker.call(source_of(card).write_export, weights, folder, seconds=_EXPORT_SECONDS)
    else:
        source_of(card).write_export(weights, folder)
    return []


def _write_quantised(card: Card, weights: Weights, calibration: Array, folder: Path) -> None:
    float_folder = folder.with_name(f".{folder.name}-float")
    source_of(card).write_export(weights, float_folder)
    files = find_program(float_folder, pir=False)
    if files.program.kind == "pir":
        raise ZooError("Paddle's quantiser takes a .pdmodel: export the model with FLAGS_enable_pir_api=0")
    with Blob(str(files.path), files.path).reader() as reader:
        (own_input,) = read_program(reader).inputs  # by the name that it has inside
    paddle = import_paddle()
    try:
        from paddle.static.quantization import PostTrainingQuantization
    except ImportError:
        raise ZooError(f"Paddle {paddle.__version__} has no post-training quantisation") from None

    scope = paddle.static.Scope()
    with static_graph(scope, paddle.static.Program()):
        quantisation = PostTrainingQuantization(
            paddle.static.Executor(paddle.CPUPlace()),
            str(float_folder),
            scope,
            files.path.name,
            files.parameters.name if files.parameters else None,
            data_loader=_calibration_loader(own_input.name, calibration),
            algo="hist",
            quantizable_op_type=["conv2d"],
            onnx_format=True,
        )
        quantisation.quantize()
        quantisation.save_quantized_model(str(folder), "model.pdmodel", "model.pdiparams")
    shutil.copy(float_folder / NAMES, folder)


def _calibration_loader(input_name: str, samples: Array) -> Any:
    paddle = import_paddle()
    starts = range(0, len(samples), _CALIBRATION_BATCH)

    class CalibrationBatches(paddle.io.DataLoader):  # type: ignore[misc, name-defined]
        """Paddle's quantiser insists on a DataLoader, and only calls it and counts it."""

        def __init__(self) -> None:
            self.batches = [{input_name: samples[start : start + _CALIBRATION_BATCH]} for start in starts]

        def __call__(self) -> Iterator[dict[str, Array]]:
            return iter(self.batches)

        def __len__(self) -> int:
            return len(self.batches)

    return CalibrationBatches()
