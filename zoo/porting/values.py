"""What the operator table works with: values that print as the Paddle source that stands for them."""

import math
from dataclasses import dataclass
from typing import Any


class Unsupported(Exception):
    """This use of an operator has no translation. The message says which part of it."""


@dataclass(frozen=True, repr=False)
class Value:
    """A tensor, or with no `dtype` a size that is only known at run time."""

    source: str
    shape: tuple[int | str, ...] = ()
    """A dimension that varies is given by its symbol."""
    dtype: str | None = None

    def __repr__(self) -> str:
        return self.source

    @property
    def rank(self) -> int:
        return len(self.shape)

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


def number(value: Any) -> Any:
    """A constant as source. Infinity and NaN have no literal."""
    if isinstance(value, float) and not math.isfinite(value):
        return Value(f'float("{value}")')
    return value


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Unsupported(otherwise)
