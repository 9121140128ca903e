"""Quantisation to INT8 after training, for oneDNN. All of it runs in a worker whose static graph is the legacy one."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError, some
from serving.programs import ProgramFiles, find_program
from zoo.deployment.int8.choice import TOLERANCE, Choice, choose
from zoo.deployment.int8.errors import Yardstick
from zoo.deployment.int8.layers import Layer
from zoo.deployment.int8.program import CalibratedProgram
from zoo.deployment.int8.ranges import METHODS
from zoo.deployment.legacy import write_as_legacy

_BATCH_VALUES = 4 * 3 * 224 * 224
"""Calibration holds every layer's input at once, so its batches are small."""
_LEAST_BATCHES = 4
_FLOAT_TOLERANCE = 1e-3


def quantise(export: Path, samples: Array, is_classifier: bool, folder: Path) -> list[str]:
    """Write the float32 `export` as an INT8 program in `folder`, and return notes on what was chosen."""
    if not np.isfinite(samples).all():
        raise ZooError("INT8 cannot be calibrated on samples that hold NaN or infinity")
    files = find_program(export, pir=False)
    batches = _batches(samples, files)
    yardstick = Yardstick(export, batches, is_classifier)
    with tempfile.TemporaryDirectory(prefix="zoo-int8-") as scratch:
        if files.program.kind == "pir":
            write_as_legacy(files, Path(scratch, "legacy"))
            files = find_program(Path(scratch, "legacy"), pir=False)
        program = CalibratedProgram(files, batches)
        if not program.layers:
            raise ZooError("INT8 is for 2-D convolutions and linear layers with stored weights, and the model has none")
        ranges = {name: program.ranges(method) for name, method in METHODS.items()}

        def trial(in_int8: Sequence[Layer], method: str, share: float = 1) -> float:
            program.write(in_int8, ranges[method], Path(scratch, "trial"))
            return yardstick.error(Path(scratch, "trial"), share)

        if trial([], next(iter(METHODS))) > _FLOAT_TOLERANCE:
            raise ZooError("INT8 needs oneDNN, which fails on this model or gives other outputs even in float32")
        choice = choose(program.work, list(METHODS), trial)
    if not choice.in_int8:
        raise ZooError(f"no layer can run in INT8 without moving the outputs by over {TOLERANCE:.0%} of their spread")
    program.write(choice.in_int8, ranges[choice.method], folder)
    return _notes(choice, program, len(samples))


def _batches(samples: Array, files: ProgramFiles) -> list[Array]:
    """All of one size: the last is filled up from the first samples."""
    inputs = files.program.inputs
    if len(inputs) != 1 or inputs[0].lod_level or not inputs[0].shape:
        raise ZooError("INT8 is calibrated only for a model whose one input is a batch of samples")
    rows = inputs[0].shape[0]
    if rows < 1:
        rows = max(1, min(_BATCH_VALUES // samples[0].size, len(samples) // _LEAST_BATCHES))
    return [samples[np.arange(start, start + rows) % len(samples)] for start in range(0, len(samples), rows)]


def _notes(choice: Choice, program: CalibratedProgram, samples: int) -> list[str]:
    share = sum(program.work[layer] for layer in choice.in_int8) / sum(program.work.values())
    notes = [
        f"INT8 runs {len(choice.in_int8)} of {len(program.layers)} layers, {share:.0%} of the multiplications, "
        f"with ranges by {choice.method}; on {samples} calibration samples the outputs move by {choice.error:.1%} "
        "of their spread"
    ]
    if choice.in_float:
        notes.append(f"the layers that stay in float32 are {some([layer.weights for layer in choice.in_float], 12)}")
    return notes
