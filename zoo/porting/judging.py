"""Whether a backend's outputs are the reference's, and down to which tolerance level."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from serving.errors import summary
from zoo.porting.backends import Nope, TorchToPaddle
from zoo.porting.samples import SampleResult
from zoo.porting.scores import LEVELS, Status, strictest_level
from zoo.runtime.engines import Engine

_MUST_BE_EQUAL: dict[Status, str] = {"shape_mismatch": "shape", "type_mismatch": "dtype"}


@dataclass(frozen=True)
class Example:
    inputs: list[Array]
    expected: list[Array]
    """The reference's outputs for them."""


@dataclass(frozen=True)
class JudgedPort:
    result: SampleResult
    export: Engine
    """The export as it was judged in the end."""
    onednn: bool
    """Whether that is with oneDNN."""


def judge(engine: Engine, examples: Sequence[Example], wanted_level: int) -> SampleResult:
    """The status and the level of `engine`, over all the examples together."""
    actual = [array for each in examples for array in engine(*each.inputs)]
    expected = [array for each in examples for array in each.expected]
    for status, attribute in _MUST_BE_EQUAL.items():
        ours = [str(getattr(array, attribute)) for array in actual]
        theirs = [str(getattr(array, attribute)) for array in expected]
        if ours != theirs:
            return SampleResult(status, detail=f"{', '.join(ours)} in place of {', '.join(theirs)}")
    if not all(np.isfinite(array.astype(np.float64)).all() for array in actual):
        return SampleResult("not_finite")
    level = strictest_level(actual, expected)
    passed = level is not None and level <= wanted_level
    return SampleResult("passed" if passed else "mismatch", level)


def judge_port(
    port: TorchToPaddle, export: Engine, examples: Sequence[Example], wanted_level: int, onednn: bool = True
) -> JudgedPort:
    """The layer and its export must both be right, so the worse of the two counts.

    An export that raises, or that fails and is worse than the layer, is tried again without oneDNN. So is one that
    has crashed an earlier process, for which `onednn` is False, and one that other inputs would make raise.
    """
    from zoo.porting.graphs import may_select_nothing  # it imports PyTorch

    of_layer = judge(Nope(port.device)(port.layer), examples, wanted_level)
    fault = "crashes or hangs"
    if port.device.is_cpu and may_select_nothing(port.program):
        fault = "can fail where a mask selects nothing"
    elif onednn:
        try:
            of_export = judge(export, examples, wanted_level)
        except ZooError:
            fault = "does not load"
        except Exception as error:  # Paddle maps its C++ errors to many built-in types
            fault = f"fails ({summary(error)[:100]})"
        else:
            if of_export.status == "passed" or _looseness(of_export) <= _looseness(of_layer):
                return JudgedPort(_worse(of_export, of_layer), export, onednn=True)
            fault = "gives other outputs"

    export = port.predictor(onednn=False)
    of_export = judge(export, examples, wanted_level)
    of_export = replace(of_export, detail=f"oneDNN is off, since with it the export {fault}")
    return JudgedPort(_worse(of_export, of_layer), export, onednn=False)


def _worse(of_export: SampleResult, of_layer: SampleResult) -> SampleResult:
    """The one with the looser level. What there is to say of the export is kept either way."""
    worse = max(of_export, of_layer, key=_looseness)
    return replace(worse, detail=worse.detail or of_export.detail)


def _looseness(result: SampleResult) -> int:
    return LEVELS[-1] + 1 if result.level is None else result.level
