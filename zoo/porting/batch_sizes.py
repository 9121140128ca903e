"""Whether a program that was exported with an open batch size is its model at every size.

torch.export follows the branches that the example takes, and only notes their conditions. A port does not check those.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._sympy.symbol import SymT, symbol_is_type
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from checkpoints.checkpoint import Array
from zoo.core.limits import MOST_BATCH_SIZE
from zoo.porting.entries.shapes import squeezed_axes
from zoo.porting.graphs import graph_arguments, placeholder_examples
from zoo.porting.readbacks import is_the_models
from zoo.porting.scores import strictest_level
from zoo.porting.tensors import tensors_in, to_array
from zoo.porting.translate import operator_name, refused_operators

_OF_VALUES = (SymT.UNBACKED_INT, SymT.UNBACKED_FLOAT)
"""The kinds of symbol that stand for a value read at run time, and not for a size of the inputs."""
_LEVEL_OF_AGREEMENT = -4


@dataclass(frozen=True)
class Batch:
    """A model and its example."""

    model: Callable[..., list[Array]]
    inputs: Sequence[Array]

    @property
    def places(self) -> list[int]:
        """The inputs with as many rows as the first. Empty if that is 1, which torch.export cannot leave open."""
        lengths = {place: len(array) for place, array in enumerate(self.inputs) if array.ndim}
        batch_size = next(iter(lengths.values()), 0)
        return [place for place, length in lengths.items() if length == batch_size > 1]

    def pick(self, rows: list[int], places: Sequence[int]) -> list[Array]:
        return [array[rows] if place in places else array for place, array in enumerate(self.inputs)]

    def outputs_for(self, inputs: Sequence[Array]) -> list[Array] | None:
        """None if the model does not take them."""
        try:
            return self.model(*inputs)
        except Exception:
            return None

    def steps_for(self, inputs: Sequence[Array]) -> list[Any]:
        """The functions that the model calls to make tensors."""
        steps = _Steps()
        with steps:
            self.model(*inputs)
        return steps.functions


class _Steps(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.functions: list[Any] = []

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if tensors_in(result):
            self.functions.append(function)
        return result


def why_fixed(exported: Any, lowered: Any, batch: Batch) -> str:
    """Why the port must keep the example's batch size. Empty if it need not."""
    if not _open_sizes(exported):
        return "the model fixes it, as by a constant shape, or by len(x) in place of x.shape[0]"
    if _tests_the_size(exported, batch) or _bounds_the_size(lowered):
        return "the model depends on it"
    if refused_operators(lowered):
        return "an operator has no translation for an open one"
    if _differs_for_a_row(lowered, batch):
        return "the model treats a single row in another way"
    return ""


def _open_sizes(program: Any) -> list[Any]:
    tensors = tensors_in(placeholder_examples(program))
    sizes = [size.node for tensor in tensors for size in tensor.shape if isinstance(size, torch.SymInt)]
    return [size for size in sizes if size.expr.free_symbols]


def _tests_the_size(program: Any, batch: Batch) -> bool:
    """Only the model's own code counts. PyTorch's operators test sizes too, with one result either way."""
    sizes = _open_sizes(program)
    symbols = {symbol for size in sizes for symbol in size._expr.free_symbols}
    every_size = dict.fromkeys(symbols, ValueRanges(1, MOST_BATCH_SIZE))

    def may_fail(condition: Any) -> bool:
        return not bound_sympy(condition, every_size).lower

    guards = [guard for guard in sizes[0].shape_env.guards if is_the_models(guard.sloc.framework_loc.filename)]
    conditions = [guard.expr for guard in guards if may_fail(guard.expr)]
    if conditions and _needs_equal_sizes(batch):
        as_one_symbol = dict.fromkeys(symbols, sizes[0].expr)
        conditions = [condition.xreplace(as_one_symbol) for condition in conditions]
    return any(map(may_fail, conditions))


def _needs_equal_sizes(batch: Batch) -> bool:
    """Then a comparison of the inputs' sizes is only a check. A single row is tried too, since it may broadcast."""
    one_more = [0, *range(len(batch.inputs[batch.places[0]]))]
    unequal = (batch.pick(rows, [place]) for place in batch.places for rows in (one_more, [0]))
    return all(batch.outputs_for(inputs) is None for inputs in unequal)


def _bounds_the_size(program: Any) -> bool:
    """Whether it holds only for a range of sizes, as after `x[:4]`."""
    sizes = [
        symbol for symbol in program.range_constraints if not (symbol.is_Symbol and symbol_is_type(symbol, _OF_VALUES))
    ]
    ranges = [program.range_constraints[size] for size in sizes]
    return any(bounds.lower > 2 or bounds.upper < MOST_BATCH_SIZE for bounds in ranges)


def _differs_for_a_row(program: Any, batch: Batch) -> bool:
    """torch.export takes it for granted that an open size is not 1, and notes no condition. So a row is run.

    Of its outputs only the values count, so that a model which ends in `squeeze()` is not held to its example's size.
    """
    one_row = batch.pick([0], batch.places)
    expected = batch.outputs_for(one_row)
    if expected is None:
        return False
    # The same row twice, since other values may take other steps too, as a mask with padding does.
    if batch.steps_for(one_row) != batch.steps_for(batch.pick([0, 0], batch.places)):
        return True
    with torch.no_grad():
        returned = _AsPorted(program.graph_module).run(*graph_arguments(program, one_row))
    # Before the model's outputs come the inputs that it has written to.
    actual = [to_array(tensor) for tensor in tensors_in(returned)[-len(expected) :]]
    if [array.size for array in actual] != [array.size for array in expected]:
        return True
    level = strictest_level(_values(actual), _values(expected))
    return level is None or level > _LEVEL_OF_AGREEMENT


class _AsPorted(torch.fx.Interpreter):  # type: ignore[misc]
    """Runs a graph as its port will: `squeeze` never drops an axis whose length is open."""

    def run_node(self, node: Any) -> Any:
        if operator_name(node.target) != "squeeze":
            return super().run_node(node)
        source, *axes = node.args
        return self.env[source].squeeze(squeezed_axes(source.meta["val"].shape, *axes))


def _values(arrays: Sequence[Array]) -> list[Array]:
    """Flat, and with NaN as a number, so that it equals itself."""
    return [np.nan_to_num(array.ravel()) for array in arrays]
