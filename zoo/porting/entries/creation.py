"""Entries that make a tensor from nothing."""

from typing import Any

from zoo.porting.values import Value, as_operand

_COUNTED_TYPES = ("int32", "int64", "float32", "float64")
_TENSOR_OPTIONS = 4
"""The last arguments of such an operator: its type, layout, device and whether its memory is pinned."""


def arange(n: Value, *arguments: Any) -> str:
    bounds = ", ".join(map(str, arguments[:-_TENSOR_OPTIONS]))
    dtype = n.dtype if n.dtype in _COUNTED_TYPES else "float64"
    return n.cast(f'paddle.arange({bounds}, dtype="{dtype}")', dtype)


def filled(value: Any, n: Value, size: Any) -> str:
    return f'paddle.full({size}, {as_operand(value, n.dtype)}, "{n.dtype}")'


def filled_like(n: Value, x: Value, value: Any, *unused: Any) -> str:
    if isinstance(value, Value):
        return f'paddle.full(paddle.shape({x}), {as_operand(value, n.dtype)}, "{n.dtype}")'
    return f'paddle.full_like({x}, {value}, "{n.dtype}")'


def random(name: str, n: Value, size: Any, *unused: Any) -> str:
    """Paddle draws other numbers than PyTorch, so no output that depends on them can be proved."""
    return f'paddle.{name}({size}, "{n.dtype}")'
