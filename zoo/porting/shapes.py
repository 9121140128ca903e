"""The table's entries that move and pick elements. They keep the batch size open wherever they can."""

from typing import Any

from zoo.porting.values import Value, require

_END = 2**62


def reshape(n: Value, x: Value, size: list[Any]) -> str:
    open_ = sum(isinstance(side, str) for side in n.shape)
    return f"{x}.reshape({size if open_ > 1 else [-1 if isinstance(side, str) else side for side in n.shape]})"


def swap(n: Value, x: Value, first: int, second: int) -> str:
    order = list(range(x.rank))
    order[first], order[second] = order[second], order[first]
    return f"{x}.transpose({order})"


def squeeze(n: Value, x: Value, axes: Any = None) -> str:
    axes = range(x.rank) if axes is None else [axes] if isinstance(axes, int) else axes
    ones = [axis for axis in axes if x.shape[axis] == 1]
    return f"{x}.squeeze({ones})" if ones else str(x)


def expand(n: Value, x: Value, size: list[Any], *unused: Any) -> str:
    if x.shape == n.shape:
        return str(x)
    before = (None,) * (n.rank - x.rank) + x.shape
    sizes = [
        -1 if old == new and isinstance(new, str) else given if isinstance(new, str) else new
        for old, new, given in zip(before, n.shape, size, strict=True)
    ]
    source = f"paddle.expand({x}, {sizes})"
    # Given a size as a tensor, a static graph forgets the others too.
    return reshape(n, Value(source), size) if any(isinstance(side, Value) for side in sizes) else source


def split(n: Value, x: Value, length: int, axis: int) -> str:
    """PyTorch's number is each piece's length, and Paddle's the number of pieces."""
    whole, rest = divmod(x.size(axis), length)
    return f"paddle.split({x}, {[length] * whole + [rest] * bool(rest)}, {axis})"


def subscript(x: Value, axis: int, text: str) -> str:
    return f"{x}[{':, ' * (axis % x.rank)}{text}]"


def sliced(n: Value, x: Value, axis: int, start: Any, end: Any, step: int) -> str:
    if x.shape == n.shape:
        return str(x)
    end = "" if end is None or (isinstance(end, int) and end >= _END) else end
    return subscript(x, axis, f"{start or ''}:{end}" + f":{step}" * (step != 1))


def slice_scatter(n: Value, x: Value, new: Value, axis: int, start: Any, end: Any, step: int) -> str:
    """An assignment to a slice, as a concatenation."""
    require(step == 1, "with a step")
    if new.shape == x.shape:
        return str(new)
    first, last, _ = slice(start, end).indices(x.size(axis))
    parts = (
        [subscript(x, axis, f":{first}")] * (first > 0)
        + [str(new)]
        + [subscript(x, axis, f"{last}:")] * (last < x.size(axis))
    )
    return f"paddle.concat([{', '.join(parts)}], {axis})"


def index(n: Value, x: Value, indices: list[Value | None]) -> str:
    given = [(axis, tensor) for axis, tensor in enumerate(indices) if tensor]
    require(all(tensor.dtype in ("int32", "int64") for _, tensor in given), "with a boolean mask")
    require(len(given) in (1, len(indices)), "with several indices after a slice")
    require(sum(isinstance(side, str) for side in n.shape) < 2, "with two open dimensions")
    # One flat index into the indexed axes, with negative ones counted from the end.
    flat, first = "0", given[0][0]
    for axis, tensor in given:
        count = x.shape[axis] if isinstance(x.shape[axis], int) else f"size({x}, {axis})"
        flat = (
            f"{tensor.to('int64')} % {count}" if flat == "0" else f"({flat}) * {count} + {tensor.to('int64')} % {count}"
        )
    source = x.to("int32") if x.dtype == "bool" else x
    picked = f"paddle.gather({source}.flatten({first}, {given[-1][0]}), ({flat}).flatten(), {first})"
    return str(Value(reshape(n, Value(picked), []), n.shape, source.dtype).to(n.dtype))


def gather(n: Value, x: Value, axis: int, indices: Value, *unused: Any) -> str:
    """Paddle would stretch the indices over the other axes, where PyTorch takes only as much as they cover."""
    cuts = [
        ":" if a == axis % x.rank or x.shape[a] == indices.shape[a] else f":{indices.size(a)}" for a in range(x.rank)
    ]
    source = f"{x}[{', '.join(cuts)}]" if set(cuts) != {":"} else x
    return f"paddle.take_along_axis({source}, {indices}, {axis}, broadcast=False)"
