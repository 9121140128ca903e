"""Entries that move elements or cut a tensor. They keep the batch size open wherever they can."""

from collections.abc import Sequence
from typing import Any

from zoo.porting.values import Value, require

_END = 2**62


def reshape(n: Value, x: Value, size: list[Any]) -> str:
    """One open side can be written as -1. Several need the sizes that the program computes."""
    require(x.dtype == n.dtype, "as another type")
    if n.open_sides <= 1:
        size = [-1 if isinstance(side, str) else side for side in n.shape]
    return f"{x}.reshape({size})"


def swap(n: Value, x: Value, first: int, second: int) -> str:
    order = list(range(x.rank))
    order[first], order[second] = order[second], order[first]
    return f"{x}.transpose({order})"


def squeezed_axes(shape: Sequence[Any], axes: Any = None) -> list[int]:
    """Those of `axes` that are always 1 long. One that is open stays, since a program's ranks cannot vary."""
    if axes is None:
        axes = range(len(shape))
    elif isinstance(axes, int):
        axes = [axes]
    return [axis for axis in axes if len(shape) and isinstance(shape[axis], int) and shape[axis] == 1]


def squeeze(n: Value, x: Value, axes: Any = None) -> str:
    ones = squeezed_axes(x.shape, axes)
    return f"{x}.squeeze({ones})" if ones else str(x)


def expand(n: Value, x: Value, size: list[Any], *unused: Any) -> str:
    if x.shape == n.shape:
        return str(x)
    before = (None,) * (n.rank - x.rank) + x.shape
    sizes: list[Any] = []
    for old, new, given in zip(before, n.shape, size, strict=True):
        if not isinstance(new, str):
            sizes.append(new)
        elif new == old:
            sizes.append(-1)
        else:
            sizes.append(given)
    source = f"paddle.expand({x}, {sizes})"
    # Given a size as a tensor, a static graph forgets the others too.
    return reshape(n, Value(source, dtype=n.dtype), size) if any(isinstance(side, Value) for side in sizes) else source


def split(n: Value, x: Value, length: int, axis: int) -> str:
    """PyTorch's number is each piece's length, and Paddle's the number of pieces."""
    whole, rest = divmod(x.size(axis), length)
    lengths = [length] * whole
    if rest:
        lengths.append(rest)
    return f"paddle.split({x}, {lengths}, {axis})"


def subscript(x: Value, axis: int, text: str) -> str:
    return f"{x}[{':, ' * (axis % x.rank)}{text}]"


def sliced(n: Value, x: Value, axis: int, start: Any, end: Any, step: int) -> str:
    if x.shape == n.shape:
        return str(x)
    if end is None or (isinstance(end, int) and end >= _END):
        end = ""
    span = f"{start or ''}:{end}"
    if step != 1:
        span += f":{step}"
    return subscript(x, axis, span)


def slice_scatter(n: Value, x: Value, new: Value, axis: int, start: Any, end: Any, step: int) -> str:
    """An assignment to a slice, as a concatenation."""
    require(step == 1, "with a step")
    if new.shape == x.shape:
        return str(new)
    first, last, _ = slice(start, end).indices(x.size(axis))
    parts = []
    if first > 0:
        parts.append(subscript(x, axis, f":{first}"))
    parts.append(str(new))
    if last < x.size(axis):
        parts.append(subscript(x, axis, f"{last}:"))
    return f"paddle.concat([{', '.join(parts)}], {axis})"


def concatenate(n: Value, parts: list[Value], axis: int) -> str:
    """PyTorch passes over an empty part, even one of another rank."""
    filled = [part.to(n.dtype) for part in parts if 0 not in part.shape]
    return (
        f"paddle.concat({filled}, {axis})"
        if filled
        else f'paddle.zeros({list(map(n.size, range(n.rank)))}, "{n.dtype}")'
    )


def copy(n: Value, old: Value, new: Value, *unused: Any) -> str:
    return f"paddle.expand_as({new.to(n.dtype)}, {old})" if new.shape != n.shape else str(new.to(n.dtype))


def item(n: Value, x: Value) -> str:
    """A number that depends on the inputs stays a tensor, as wide as Python's own numbers."""
    return f"{x.to('float64' if x.is_float else 'int64')}.reshape([])"
