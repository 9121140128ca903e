"""Whether a reference's outputs vary enough for a tolerance to mean something."""

from collections.abc import Sequence

import numpy as np

from checkpoints.checkpoint import Array

LEAST_DEVIATION = 0.01  # a hundred times the tolerance of t = -4
LEAST_RESPONSE = 0.01
"""How far drawn weights must let a change in the first layer move an output. Else only the last layers are tested."""


def _floats(outputs: Sequence[Array]) -> list[Array]:
    return [array.astype(np.float64) for array in outputs if array.dtype.kind not in "biu" and array.size]


def are_finite(outputs: Sequence[Array]) -> bool:
    return all(np.isfinite(array).all() for array in _floats(outputs))


def deviation_of(outputs: Sequence[Array]) -> float | None:
    """The largest among the floating-point outputs. A single number has none, so its size stands in."""
    return max(
        (float(array.std() if array.size > 1 else abs(array.item())) for array in _floats(outputs)), default=None
    )
