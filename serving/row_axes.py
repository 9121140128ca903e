"""Where the rows of a batch are in a tensor, and where they go when its axes change."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import takewhile

from checkpoints.formats.graphs import Integers


class MixesError(Exception):
    """The operator works across the batch."""


class UnknownError(Exception):
    """Nothing says what the operator does with the batch."""


@dataclass(frozen=True)
class Rows:
    """Where the batch is, in a tensor that is computed from the values of the inputs."""

    axes: frozenset[int]
    per_row: int | None = 1
    """A row's entries on its axis: more if another was merged into it, as a clip's frames are. None if that is open."""
    scattered: bool = False
    """Whether the rows no longer follow one another on one axis. Then `axes` are those in which they may be."""
    turns: int | None = None
    """How often their one axis runs through the whole batch, if that is how they are scattered: as frames in time."""

    @property
    def is_folded(self) -> bool:
        """Whether a cut along the batch's axis may stay within a row."""
        return self.per_row != 1 and not self.scattered

    def at(self, axes: Iterable[int]) -> "Rows":
        return replace(self, axes=frozenset(axes))

    def apart_from(self, axes: Iterable[int]) -> "Rows":
        """After an operator that works along these axes."""
        if self.axes.intersection(axes):
            raise UnknownError if self.scattered else MixesError
        return self

    def without(self, dropped: set[int]) -> "Rows":
        return self.at(axis - sum(each < axis for each in dropped) for axis in self.apart_from(dropped).axes)

    def with_new_axes(self, places: Integers, rank: int) -> "Rows":
        rows = self
        for count, place in enumerate(places):
            start = place + rank + count + 1 if place < 0 else place
            rows = rows.at(axis + (axis >= start) for axis in rows.axes)
        return rows

    def reshaped(self, before: Integers, after: Integers) -> "Rows":
        """The batch goes to the axis that has as much before it. Failing that, it is scattered."""
        if not after:
            raise UnknownError
        axis = min(self.axes)
        is_whole = len(self.axes) == 1 and not self.scattered
        if is_whole and (place := _same_place(before, axis, after)) is not None:
            if before[axis] < 0 and after[place] < 0:
                return Rows(frozenset({place}), self._per_row_after(before[axis + 1 :], after[place + 1 :]))
            if before[axis] > 0 and after[place] < 0:
                return Rows(frozenset({place}), self.per_row)
            if before[axis] > 0 and self.per_row and (self.per_row * after[place]) % before[axis] == 0:
                return Rows(frozenset({place}), self.per_row * after[place] // before[axis])
        if is_whole and self.per_row == 1 and (turns := _turns_merged(before, axis, after)):
            return Rows(frozenset({0}), scattered=True, turns=turns)
        if self.turns and axis == 0 and _turns_merged(after, 1, before) == self.turns:
            return Rows(frozenset({1}))
        if self.turns and axis == 0 and _holds_as_much(before[1:], after[1:]):
            return self
        # Only last axes that divide what lay behind the batch are sure to stay within a row.
        behind = math.prod(takewhile(lambda size: size > 0, reversed(before[max(self.axes) + 1 :])))
        within = [each for each in range(1, len(after)) if _divides(after[each:], behind)]
        return Rows(frozenset(range(len(after))).difference(within), scattered=True)

    def _per_row_after(self, inner_before: Integers, inner_after: Integers) -> int | None:
        """By the sizes of the axes behind the batch's. Where they do not tell, it stays as it is."""
        (open_before, size_before), (open_after, size_after) = _extent(inner_before), _extent(inner_after)
        if self.per_row is None or (open_before and not open_after):
            return None
        shorter, longer = sorted((inner_before, inner_after), key=len)
        ends_alike = max(shorter, default=0) > 0 and longer[-len(shorter) :] == shorter
        if open_before > open_after and ends_alike and shorter[0] > 0:  # an open number of frames of open sizes
            return None
        if open_before != open_after or not size_after or (open_before and not ends_alike):
            return self.per_row
        return max(1, self.per_row * size_before // size_after)


def together(operands: list[Rows]) -> Rows:
    """In a result that has the axes of each."""
    axes = frozenset().union(*(rows.axes for rows in operands))
    turns = operands[0].turns if len(axes) == 1 and len({rows.turns for rows in operands}) == 1 else None
    return Rows(axes, operands[0].per_row, any(rows.scattered for rows in operands), turns)


def _turns_merged(apart: Integers, axis: int, merged: Integers) -> int | None:
    """T, if `apart` is [T, batch, ...] with the batch at `axis`, and `merged` is [T x batch, ...]."""
    if axis != 1 or len(apart) < 2 or not (apart[0] > 1 and apart[1] < 0 and merged[0] < 0):
        return None
    return apart[0] if _holds_as_much(apart[2:], merged[1:]) else None


def _holds_as_much(first: Integers, second: Integers) -> bool:
    return _extent(first) == _extent(second) == (0, math.prod(first))


def _extent(sizes: Integers) -> tuple[int, int]:
    """How many are open, and the product of the others."""
    return sum(size < 0 for size in sizes), math.prod(size for size in sizes if size >= 0)


def _divides(sizes: Integers, count: int) -> bool:
    return min(sizes) > 0 and count % math.prod(sizes) == 0


def _same_place(before: Integers, axis: int, after: Integers) -> int | None:
    outer = _extent(before[:axis])
    for place, size in enumerate(after):
        if _extent(after[:place]) == outer and (size != 1 or before[axis] == 1):
            inner = after[place + 1 :]
            # Of several open sizes, the batch may have been merged into the first.
            is_plain = not outer[0] or (inner and min(inner) > 0)
            has_moved_out = outer[0] and before[axis] > 0 < size and _extent(before[axis:]) != _extent(after[place:])
            return place if is_plain and not has_moved_out else None
    return None
