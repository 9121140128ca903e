"""The table's entries that move and pick elements. They keep the batch size open wherever they can."""

from typing import Any

from zoo.porting.values import Value, require

_END = 2**62


def _open_sides(x: Value) -> int:
    return sum(isinstance(side, str) for side in x.shape)


def reshape(n: Value, x: Value, size: list[Any]) -> str:
    """One open side can be written as -1. Several need the sizes that the program computes."""
    if _open_sides(n) <= 1:
        size = [-1 if isinstance(side, str) else side for side in n.shape]
    return f"{x}.reshape({size})"


def swap(n: Value, x: Value, first: int, second: int) -> str:
    order = list(range(x.rank))
    order[first], order[second] = order[second], order[first]
    return f"{x}.transpose({order})"


def squeeze(n: Value, x: Value, axes: Any = None) -> str:
    if axes is None:
        axes = range(x.rank)
    elif isinstance(axes, int):
        axes = [axes]
    ones = [axis for axis in axes if x.shape[axis] == 1]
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
    return reshape(n, Value(source), size) if any(isinstance(side, Value) for side in sizes) else source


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


def index(n: Value, x: Value, indices: list[Value | None]) -> str:
    given = [(axis, tensor) for axis, tensor in enumerate(indices) if tensor]
    require(all(tensor.dtype in ("int32", "int64") for _, tensor in given), "with a boolean mask")
    require(len(given) in (1, len(indices)), "with several indices after a slice")
    require(_open_sides(n) < 2, "with two open dimensions")
    # One flat index into the indexed axes, with negative ones counted from the end.
    flat = ""
    for axis, tensor in given:
        count = x.shape[axis] if isinstance(x.shape[axis], int) else f"size({x}, {axis})"
        position = f"{tensor.to('int64')} % {count}"
        flat = f"({flat}) * {count} + {position}" if flat else position
    first, last = given[0][0], given[-1][0]
    source = x.to("int32") if x.dtype == "bool" else x
    picked = f"paddle.gather({source}.flatten({first}, {last}), ({flat}).flatten(), {first})"
    shaped = Value(reshape(n, Value(picked), []), n.shape, source.dtype)
    return str(shaped.to(n.dtype))


def gather(n: Value, x: Value, axis: int, indices: Value, *unused: Any) -> str:
    """Paddle would stretch the indices over the other axes, where PyTorch takes only as much as they cover."""
    cuts = []
    for other in range(x.rank):
        is_whole = other == axis % x.rank or x.shape[other] == indices.shape[other]
        cuts.append(":" if is_whole else f":{indices.size(other)}")
    source = f"{x}[{', '.join(cuts)}]" if set(cuts) != {":"} else x
    return f"paddle.take_along_axis({source}, {indices}, {axis}, broadcast=False)"
