"""One cell of the suite: an operator in one mode, type and layout, judged in the worker of that mode."""

import pkgutil
import re
from dataclasses import dataclass
from typing import Literal

from serving.devices import find_device
from serving.errors import ServingError, summary
from serving.paddle_import import import_paddle
from zoo.conformance.computations import CellOptions, Output, operator_outputs, update_outputs
from zoo.conformance.operators import Update
from zoo.core.agreement import agreement, largest_magnitude

CellStatus = Literal["passed", "wrong", "failed", "crashed", "unsupported"]

TOLERANCES = {"float32": 1e-4, "float64": 1e-6, "float16": 2e-2, "bfloat16": 1e-1}
"""For each type that the suite tries. Where an output exceeds 1, they are relative to its largest value."""

# Paddle has no exception class for a missing kernel, so only its wording tells one from a fault.
_NO_KERNEL = re.compile(
    r"kernel.* (is not registered|not found)|Check data type error|data type of .* must be|does not have kernel",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class CellEvidence:
    status: CellStatus
    detail: str


def device_types(device: str) -> list[str]:
    """The floating-point types in which the device has a convolution."""
    paddle = import_paddle()
    paddle.set_device(find_device(device).paddle_name)
    dtypes = []
    for dtype in TOLERANCES:
        try:
            pixel = paddle.ones([1, 1, 1, 1]).astype(dtype)
            paddle.nn.functional.conv2d(pixel, pixel)
        except (RuntimeError, NotImplementedError, ValueError):
            continue
        dtypes.append(dtype)
    return dtypes or ["float32"]


def run_cell(table: str, index: int, options: CellOptions) -> CellEvidence:
    """Run one entry of a table of operators, which holds lambdas and so comes by its name, as module:attribute.

    Any exception but that for a missing kernel is left to the worker, which keeps its traceback.
    """
    entry = pkgutil.resolve_name(table)[index]
    device = find_device(options.device)
    import_paddle().set_device(device.paddle_name)
    try:
        outputs = update_outputs(entry, options) if isinstance(entry, Update) else operator_outputs(entry, options)
    except ServingError as error:
        # The predictor raises its own error while it handles Paddle's.
        if error.__context__ and _lacks_kernel(error.__context__):
            return CellEvidence("unsupported", str(error))
        raise
    except Exception as error:  # Paddle maps its C++ errors to many built-in types
        if _lacks_kernel(error):
            return CellEvidence("unsupported", summary(error))
        raise
    return _judge(outputs, TOLERANCES[options.dtype])


def _lacks_kernel(paddle_error: BaseException) -> bool:
    return _NO_KERNEL.search(summary(paddle_error)) is not None


def _judge(outputs: list[Output], tolerance: float) -> CellEvidence:
    """The first output that is wrong, or else the largest error of all."""
    errors = []
    for output in outputs:
        if output.actual.shape != output.expected.shape:
            shapes = f"{list(output.actual.shape)}, not {list(output.expected.shape)}"
            return CellEvidence("wrong", f"the {output.name} is {shapes}")
        scale = max(1.0, largest_magnitude(output.expected))
        compared = agreement(output.name, output.actual, output.expected, tolerance * scale)
        error = compared.difference / scale
        if not compared.passed:
            return CellEvidence("wrong", f"the {output.name} is off by {error:.2g}")
        errors.append(error)
    return CellEvidence("passed", f"within {max(errors):.0e}")
