"""Entries that read or write the elements that a tensor of indices names."""

from typing import Any

from zoo.porting.entries.shapes import reshape
from zoo.porting.values import Value, as_tensor, require

_REDUCTIONS = {"sum": "add", "prod": "mul", "mean": "mean", "amax": "amax", "amin": "amin"}


def _as_numbers(x: Value) -> Value:
    """Paddle neither gathers nor scatters booleans."""
    return x.to("int32") if x.dtype == "bool" else x


def _as_result(source: str, n: Value) -> str:
    return f'{source}.astype("bool")' if n.dtype == "bool" else source


def index(n: Value, x: Value, indices: list[Value | None]) -> str:
    given = [(axis, tensor) for axis, tensor in enumerate(indices) if tensor]
    require(all(tensor.dtype in ("int32", "int64") for _, tensor in given), "with a boolean mask")
    first, last = given[0][0], given[-1][0]
    require(len(given) == last - first + 1, "with a slice between two indices")
    require(n.open_sides < 2, "with two open dimensions")
    # One flat index into the indexed axes, with negative ones counted from the end.
    flat = ""
    for axis, tensor in given:
        count = x.shape[axis] if isinstance(x.shape[axis], int) else f"size({x}, {axis})"
        position = f"{tensor.to('int64')} % {count}"
        flat = f"({flat}) * {count} + {position}" if flat else position
    picked = f"paddle.gather({_as_numbers(x)}.flatten({first}, {last}), ({flat}).flatten(), {first})"
    return _as_result(reshape(n, Value(picked, dtype=n.dtype), []), n)


def index_select(n: Value, x: Value, axis: int, indices: Value) -> str:
    require(x.rank, "of a single number")
    return _as_result(f"paddle.gather({_as_numbers(x)}, {indices}.flatten(), {axis % x.rank})", n)


def _cut_to(x: Value, indices: Value, whole_axis: int | None = None) -> str:
    """Paddle would stretch the indices over the other axes, where PyTorch takes only as much as they cover."""
    cuts = []
    for axis in range(x.rank):
        is_whole = axis == whole_axis or x.shape[axis] == indices.shape[axis]
        cuts.append(":" if is_whole else f":{indices.size(axis)}")
    return f"{x}[{', '.join(cuts)}]" if set(cuts) - {":"} else str(x)


def gather(n: Value, x: Value, axis: int, indices: Value, *unused: Any) -> str:
    source = _cut_to(_as_numbers(x), indices, whole_axis=axis % x.rank)
    return _as_result(f"paddle.take_along_axis({source}, {indices}, {axis}, broadcast=False)", n)


def scatter(n: Value, x: Value, axis: int, indices: Value, new: Any) -> str:
    return _put(n, x, axis, indices, new, options='"assign"')


def scatter_reduce(n: Value, x: Value, axis: int, indices: Value, new: Value, reduction: str, with_old: bool) -> str:
    return _put(n, x, axis, indices, new, options=f'"{_REDUCTIONS[reduction]}", include_self={with_old}')


def _put(n: Value, x: Value, axis: int, indices: Value, new: Any, options: str) -> str:
    old = _as_numbers(x)
    values = as_tensor(new, old.dtype)
    blank = f'paddle.zeros_like({indices}, "{old.dtype}")'
    fitted = _cut_to(values, indices) if values.rank else f"{blank} + {values}"
    return _as_result(f"paddle.put_along_axis({old}, {indices}, {fitted}, {axis}, {options}, broadcast=False)", n)
