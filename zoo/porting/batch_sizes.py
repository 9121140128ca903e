"""Whether a program that was exported with an open batch size is its model at every size.

torch.export follows the branches that the example takes, and only notes their conditions. A port does not check those.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._sympy.symbol import SymT, symbol_is_type

from checkpoints.checkpoint import Array
from zoo.core.limits import MOST_BATCH_SIZE
from zoo.porting.graphs import graph_arguments, placeholder_examples
from zoo.porting.readbacks import is_the_models
from zoo.porting.scores import strictest_level
from zoo.porting.tensors import tensors_in, to_array

_OF_VALUES = (SymT.UNBACKED_INT, SymT.UNBACKED_FLOAT)
"""The kinds of symbol that stand for a value read at run time, and not for a size of the inputs."""
_LEVEL_OF_AGREEMENT = -4


def branches_on_batch_size(program: Any) -> bool:
    """Whether the model's own code has tested it. PyTorch's operators do too, with one result either way."""
    tensors = tensors_in(placeholder_examples(program))
    sizes = [size.node for tensor in tensors for size in tensor.shape if isinstance(size, torch.SymInt)]
    if not sizes:
        return False
    as_one_symbol = {symbol: sizes[0].expr for size in sizes for symbol in size._expr.free_symbols}
    return any(
        is_the_models(guard.sloc.framework_loc.filename) and guard.expr.xreplace(as_one_symbol).free_symbols
        for guard in sizes[0].shape_env.guards
    )


def bounds_batch_size(program: Any) -> bool:
    """Whether it holds only for a range of sizes, as after `x[:4]`."""
    sizes = [
        symbol for symbol in program.range_constraints if not (symbol.is_Symbol and symbol_is_type(symbol, _OF_VALUES))
    ]
    ranges = [program.range_constraints[size] for size in sizes]
    return any(bounds.lower > 2 or bounds.upper < MOST_BATCH_SIZE for bounds in ranges)


def differs_at_one_row(program: Any, model: Callable[..., list[Array]], one_row: Sequence[Array]) -> bool:
    """torch.export takes it for granted that an open size is not 1, and notes no condition. So both are run.

    Only values count, so that a model which ends in `squeeze()` is not held to its example's size.
    """
    try:
        expected = [_values(array) for array in model(*one_row)]
    except Exception:  # it takes no single row, so there is nothing to differ from
        return False
    with torch.no_grad():
        # Before the model's outputs come the inputs that it has written to.
        outputs = tensors_in(program.graph_module(*graph_arguments(program, one_row)))[-len(expected) :]
    actual = [_values(to_array(tensor)) for tensor in outputs]
    if list(map(len, actual)) != list(map(len, expected)):
        return True
    level = strictest_level(actual, expected)
    return level is None or level > _LEVEL_OF_AGREEMENT


def _values(array: Array) -> Array:
    """Flat, and with NaN as a number, so that it equals itself."""
    values: Array = np.nan_to_num(array.ravel())
    return values
