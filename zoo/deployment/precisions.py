"""The exports that each precision serves.

INT8 and TensorRT need legacy programs, so a worker writes them. bfloat16 gets one where that is sure to work, since
more of its operators then stay in bfloat16.
"""

import tempfile
from pathlib import Path

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.recipe import Recipe
from checkpoints.weights import Weights
from serving.devices import Device
from zoo.deployment.int8 import quantise
from zoo.models.sources import source_of
from zoo.runtime.workers import Worker

TENSORRT = "tensorrt-fp16"
_CALIBRATION_PICTURES = 32
_EXPORT_SECONDS = 1800
_INT8_SECONDS = 4 * 3600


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
            return worker.call(_write_quantised, card, weights, calibration, folder, seconds=_INT8_SECONDS)
    if precision == TENSORRT or (precision == "bfloat16" and card.network.built_in):
        with Worker(mode="legacy") as worker:
            worker.call(source_of(card).write_export, weights, folder, seconds=_EXPORT_SECONDS)
    else:
        source_of(card).write_export(weights, folder)
    return []


def _write_quantised(card: Card, weights: Weights, calibration: Array, folder: Path) -> list[str]:
    with tempfile.TemporaryDirectory(prefix="zoo-export-") as export:
        source_of(card).write_export(weights, Path(export))
        return quantise(Path(export), calibration, card.is_classifier, folder)
