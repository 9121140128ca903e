"""Entries that sum up, rank or transform along axes."""

import math
from typing import Any

from zoo.porting.entries.elementwise import function_of_two
from zoo.porting.values import Value, require

_SCALINGS = ("backward", "ortho", "forward")
"""Paddle's names for those of a forward transform: by 1, by the length's root, and by the length."""


def _axes(given: Any) -> int | list[int] | None:
    """None for all. Where an overload has no axes, a type or None stands in their place."""
    return given if isinstance(given, int | list) and given != [] else None


def _summable(x: Value, n: Value) -> Value:
    """`x` in the type in which it is summed up to `n`. An open batch size is taken to be small."""
    before, after = (math.prod(side for side in each.shape if isinstance(side, int)) for each in (x, n))
    return x.to(n.dtype).for_sums_of(before // max(after, 1))


def total(name: str, n: Value, x: Value, axes: Any = None, keep: Any = False, *rest: Any) -> str:
    x = _summable(x, n)
    return n.cast(f"paddle.{name}({x}, {_axes(axes)}, keepdim={bool(keep)})", x.dtype)


def reduce(name: str, n: Value, x: Value, axes: Any = None, keep: Any = False, *rest: Any) -> str:
    x = x.to("int32" if n.dtype == "bool" else n.dtype)
    return n.cast(f"paddle.{name}({x}, {_axes(axes)}, keepdim={bool(keep)})", x.dtype)


def any_true(n: Value, x: Value, axes: Any = None, keep: bool = False) -> str:
    if axes == []:  # for the other reductions that means every axis
        return str(x.to(n.dtype))
    return f"paddle.any({x.to(n.dtype)}, {axes}, keepdim={keep})"


def extreme(name: str, n: Value, x: Value, axis: Any = None, keep: bool = False) -> str:
    """Along an axis PyTorch gives the values and their indices, and Paddle the values alone."""
    if isinstance(axis, Value):
        return function_of_two(f"paddle.{name}imum", n, x, axis)
    values = f"paddle.{name}({x}, {axis}, keepdim={keep})"
    return values if axis is None else f"({values}, paddle.arg{name}({x}, {axis}, keepdim={keep}))"


def place_of_extreme(name: str, n: Value, x: Value, axis: int | None, keep: bool) -> str:
    if axis is None:
        return f"paddle.{name}({x}).reshape({list(n.shape)})"
    return f"paddle.{name}({x}, {axis}, keepdim={keep})"


def variance(n: Value, x: Value, axes: Any, correction: Any, keep: bool) -> str:
    """Paddle's own knows no correction but 0 and 1."""
    reduced = _axes(axes) or list(range(x.rank))
    assert isinstance(reduced, list)
    count = math.prod(map(x.size, reduced)) - (1 if correction is None else correction)
    require(count > 0, "of too few values")
    require(not x.is_complex, "of complex numbers")
    x = _summable(x, n)
    deviations = f"{x} - paddle.mean({x}, {reduced}, keepdim=True)"
    return n.cast(f"paddle.sum(paddle.square({deviations}), {reduced}, keepdim={keep})", x.dtype) + f" / {count}"


def norm(n: Value, x: Value, order: Any, axes: Any, keep: bool, dtype: Any) -> str:
    require(order == 2, f"of order {order}")
    if x.is_complex:
        x = Value(f"paddle.abs({x})", x.shape, n.dtype)
    x = _summable(x, n)
    return n.cast(f"paddle.sqrt(paddle.sum(paddle.square({x}), {_axes(axes)}, keepdim={keep}))", x.dtype)


def softmax(name: str, n: Value, x: Value, axis: int, dtype: Any) -> str:
    return f"F.{name}({x.to(n.dtype)}, {axis})"


def sort(n: Value, x: Value, *options: Any) -> str:
    """Always stable, as PyTorch's is on a CPU, whether or not the options begin with that."""
    require(x.dtype != "bool", "of booleans")
    axis, descending = options[-2:]
    order = f"{x}, {axis}, descending={descending}"
    return f"(paddle.sort({order}), paddle.argsort({order}, stable=True))"


def real_fft(n: Value, x: Value, axes: list[int], scaling: int, one_sided: bool) -> str:
    return f'paddle.fft.{"rfftn" if one_sided else "fftn"}({x}, axes={axes}, norm="{_SCALINGS[scaling]}")'


def inverse_real_fft(n: Value, x: Value, axes: list[int], scaling: int, last_length: int) -> str:
    return f'paddle.fft.irfftn({x}, {list(map(n.size, axes))}, {axes}, "{_SCALINGS[::-1][scaling]}")'


def complex_fft(n: Value, x: Value, axes: list[int], scaling: int, forward: bool) -> str:
    if forward:
        return f'paddle.fft.fftn({x}, axes={axes}, norm="{_SCALINGS[scaling]}")'
    return f'paddle.fft.ifftn({x}, axes={axes}, norm="{_SCALINGS[::-1][scaling]}")'
