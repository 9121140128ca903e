"""LoD, Paddle's offsets that divide an array's rows into sequences: checking, joining and splitting them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from checkpoints.checkpoint import Array

Lod = tuple[tuple[int, ...], ...]
"""The offsets of each level, outermost first. The last level counts rows, and any other the next one's sequences."""


@dataclass(frozen=True)
class Value:
    """An input or output of a program."""

    array: Array
    lod: Lod = ()

    @property
    def items(self) -> int:
        """How many things it is about: its outermost sequences, or else its rows."""
        if self.lod:
            return len(self.lod[0]) - 1
        return len(self.array) if self.array.ndim else 0

    @property
    def has_an_empty_sequence(self) -> bool:
        return any(start == end for offsets in self.lod for start, end in pairwise(offsets))


def as_array(array_or_tensor: Any) -> Array:
    """An input may be an eager tensor."""
    array = array_or_tensor.numpy() if hasattr(array_or_tensor, "numpy") else array_or_tensor
    return np.asarray(array, order="C")


def offsets_name(tensor: str, level: int) -> str:
    """What a tensor's companion is called: NAME.lod, and for deeper levels NAME.lod1, NAME.lod2."""
    return f"{tensor}.lod{level or ''}"


def fault_in_offsets(name: str, value: Value) -> str | None:
    """Paddle checks none of this, and reads out of bounds."""
    for level, offsets in enumerate(value.lod):
        companion = offsets_name(name, level)
        if level + 1 < len(value.lod):
            end, counted = len(value.lod[level + 1]) - 1, f"sequences in {offsets_name(name, level + 1)}"
        else:
            end, counted = len(value.array) if value.array.ndim else 0, f"rows of {name}"
        if len(offsets) < 2 or offsets[0] != 0 or offsets[-1] != end:
            found = f"runs from {offsets[0]} to {offsets[-1]}" if offsets else "is empty"
            return f"{companion} must run from 0 to {end}, the number of {counted}, and it {found}"
        for start, stop in pairwise(offsets):
            if stop < start:
                return f"{companion} must not fall, and it goes from {start} to {stop}"
    return None


def join(values: Sequence[Value]) -> Value:
    """One after another."""
    if len(values) == 1:
        return values[0]
    lod = []
    for level in zip(*(value.lod for value in values), strict=True):
        lengths = [end - start for offsets in level for start, end in pairwise(offsets)]
        lod.append(tuple(accumulate(lengths, initial=0)))
    return Value(np.concatenate([value.array for value in values]), tuple(lod))


def part(value: Value, start: int, end: int) -> Value:
    """Its items from `start` up to `end`."""
    lod = []
    for offsets in value.lod:
        lod.append(tuple(offset - offsets[start] for offset in offsets[start : end + 1]))
        start, end = offsets[start], offsets[end]
    return Value(value.array[start:end], tuple(lod))


def divides_into(value: Value, items: int) -> bool:
    """Whether an output has one share for each of so many items."""
    return value.items == items and fault_in_offsets("", value) is None


def alike(first: Value, second: Value, tolerance: float) -> bool:
    """The same layout, and numbers that differ by at most `tolerance` times the second's largest."""
    if first.array.shape != second.array.shape or first.lod != second.lod:
        return False
    ours, theirs = first.array.astype(np.float64), second.array.astype(np.float64)
    largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=1e-6)
    return bool(np.allclose(ours, theirs, rtol=0, atol=tolerance * largest, equal_nan=True))
