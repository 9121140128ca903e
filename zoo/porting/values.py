"""What the operator table works with: values that print as the Paddle source that stands for them."""

import math
from dataclasses import dataclass
from typing import Any

_LONGEST_SUM = 2**15


class Unsupported(Exception):
    """This use of an operator has no translation. The message says which part of it."""


@dataclass(frozen=True, repr=False)
class Value:
    """A tensor, or with no `dtype` a size or another number that is only known at run time."""

    source: str
    shape: tuple[int | str, ...] = ()
    """A dimension that varies is given by its symbol."""
    dtype: str | None = None

    def __repr__(self) -> str:
        return self.source

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def open_sides(self) -> int:
        return sum(isinstance(side, str) for side in self.shape)

    @property
    def is_float(self) -> bool:
        return "float" in str(self.dtype)

    @property
    def is_complex(self) -> bool:
        return "complex" in str(self.dtype)

    def size(self, axis: int) -> int:
        size = self.shape[axis]
        if isinstance(size, str):
            raise Unsupported("along the batch dimension")
        return size

    def to(self, dtype: str | None) -> "Value":
        """Paddle does not promote between kinds of number as PyTorch does, so each cast is written out."""
        if self.dtype in (dtype, None):
            return self
        return Value(f'{self}.astype("{dtype}")', self.shape, dtype)

    def for_sums_of(self, count: int) -> "Value":
        """Paddle adds up one value after another, which over many of them loses too many digits in float32."""
        return self.to("float64") if self.dtype == "float32" and count > _LONGEST_SUM else self

    def cast(self, call: str, dtype: str | None) -> str:
        """A call whose result has `dtype`, brought to this value's type."""
        return str(Value(call, self.shape, dtype).to(self.dtype))


def number(value: Any) -> Any:
    """A constant as source. Infinity and NaN have no literal."""
    if isinstance(value, float) and not math.isfinite(value):
        return Value(f'float("{value}")')
    return value


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unsupported(otherwise)


def as_tensor(x: Any, dtype: str | None) -> Value:
    """A tensor, a size or a constant, as a tensor of this type."""
    if isinstance(x, Value) and x.dtype:
        return x.to(dtype)
    return Value(f'paddle.full([], {x}, "{dtype}")', (), dtype)


def as_operand(x: Any, dtype: str | None) -> Any:
    """As `as_tensor`, but a constant stays a plain number."""
    return as_tensor(x, dtype) if isinstance(x, Value) else x


def per_axis(sizes: list[int], rank: int) -> list[int]:
    """PyTorch lets one size stand for all of a window's axes."""
    return sizes * rank if len(sizes) == 1 else sizes
