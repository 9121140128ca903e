"""Whether a program's operators keep the rows of a batch apart, found by following the batch axis through them.

A trial cannot show this: `x / max(x.max(), 100)` mixes its rows only for some values.
"""

from dataclasses import dataclass, replace

from checkpoints.formats.graphs import Graph, Integers, Operator
from serving import row_operators as kinds
from serving.row_axes import MixesError, Rows, UnknownError, together

_AXIS_ATTRIBUTES = ("axis", "Axis", "axes", "dim")
_OVER_ALL_AXES = ("reduce_all", "flatten", "asvector")


@dataclass(frozen=True)
class Doubt:
    operator: str
    mixes: bool
    """True if it works across the batch. False if what it does with the batch cannot be told."""


def doubt_about_rows(graph: Graph) -> Doubt | None:
    """The first operator that may let one row affect another, if any."""
    walk = _Walk(graph.shapes)
    for operator in graph.operators:
        try:
            walk.step(replace(operator, kind=operator.kind.removesuffix("_")))  # relu_ is relu, in place
        except MixesError:
            return Doubt(operator.kind, mixes=True)
        except (UnknownError, LookupError, ValueError):  # also attributes and shapes that do not fit each other
            return Doubt(operator.kind, mixes=False)
    return None


class _Walk:
    def __init__(self, shapes: dict[str, Integers]) -> None:
        self._shapes = shapes
        self._rows: dict[str, Rows] = {}
        self._constants: dict[str, Integers] = {}
        self._parts: dict[str, tuple[str, ...]] = {}
        """The tensors from which a list was put together, also once it is stacked."""

    def step(self, operator: Operator) -> None:
        kind = operator.kind
        if kind in ("if", "while") or kind.startswith(("conditional_block", "recurrent", "pylayer")):
            raise UnknownError  # its blocks read tensors that are not among its operands
        if kind in kinds.TAKE_A_SHAPE:
            operator = replace(operator, operands=operator.operands[:1])
        if kind == "combine":
            self._parts[operator.results[0]] = operator.operands
        elif kind == "stack" and operator.operands[0] in self._parts:
            self._parts[operator.results[0]] = self._parts[operator.operands[0]]
        if kind in kinds.INPUTS:
            self._rows |= dict.fromkeys(operator.results, Rows(frozenset({0})))
        elif kind in kinds.CONSTANTS and "value" in operator.attributes:
            self._constants[operator.results[0]] = operator.attributes["value"]
        elif kind not in (*kinds.IGNORE_VALUES, "fetch") and any(name in self._rows for name in operator.operands):
            self._rows |= {name: self._after(operator, self._shapes.get(name, ())) for name in self._data(operator)}

    def _data(self, operator: Operator) -> list[str]:
        """Its results, without the stored statistics that it hands on, and that another operator may read again."""
        if operator.kind not in kinds.HAND_ON_STATISTICS:
            return list(operator.results)
        rank = len(self._shapes[operator.operands[0]])
        data = [name for name in operator.results if len(self._shapes.get(name, ())) >= min(rank, 2)]
        if not data:  # the declared shape is wrong, or missing
            raise UnknownError
        return data

    def _after(self, operator: Operator, shape: Integers) -> Rows:
        """Where the batch is in a result of this shape."""
        kind = operator.kind
        is_legacy_add_n = kind == "sum" and "keepdim" not in operator.attributes
        if kind in kinds.BY_ELEMENT or is_legacy_add_n:
            return self._broadcast(operator, len(shape))
        if kind in kinds.MULTIPLY_MATRICES:
            return self._product(operator)
        if kind in kinds.ASSIGN_TO_A_PART:
            return self._assigned(operator, len(shape))
        if kind == "take_along_axis":
            if rows := self._rows.get(operator.operands[0]):
                rows.apart_from(self._axes(operator))
                if any(shape[axis] == 1 != self._shapes[operator.operands[0]][axis] for axis in rows.axes):
                    raise UnknownError  # an index that is not broadcast takes from the first row only
            return self._broadcast(operator, len(shape))
        has_rows_elsewhere = any(name in self._rows for name in operator.operands[1:])
        if kind in (kinds.BY_SAMPLE_IN_ALL_OPERANDS if has_rows_elsewhere else kinds.BY_SAMPLE):
            given = [self._rows[name] for name in operator.operands if name in self._rows]
            if any(rows.axes != {0} for rows in given):
                raise UnknownError
            if kind == "temporal_shift" and not given[0].is_folded:  # the rows themselves are the frames
                raise UnknownError
            return given[0]
        if kind == "rnn" and self._rows[operator.operands[0]].axes == {1}:  # time comes first
            return self._rows[operator.operands[0]]
        if kind == "gather" and operator.operands[0] not in self._rows:  # a look-up in a table
            (axis,) = self._axes(operator, default=(0,))
            index = self._rows[operator.operands[1]]
            return index.at(axis + each for each in index.axes)
        if has_rows_elsewhere:  # values serve as sizes or as indices
            raise UnknownError
        return self._after_one_operand(operator, shape)

    def _after_one_operand(self, operator: Operator, shape: Integers) -> Rows:
        kind, attributes = operator.kind, operator.attributes
        rows, before = self._rows[operator.operands[0]], self._shapes[operator.operands[0]]
        rank = len(before)
        if not all(0 <= axis < rank for axis in rows.axes):  # the declared shape is wrong, or missing
            raise UnknownError
        if kind == "sequence_mask" and self._masks_to_the_longest(operator):
            raise MixesError
        if kind in kinds.APPEND_AXES:
            return rows
        if kind in kinds.REPEAT:
            rows = rows.at(axis + len(shape) - rank for axis in rows.axes)
            if rows.axes & self._tiled_axes(operator, len(shape)):
                raise UnknownError
            return rows
        if kind in kinds.RESHAPE:
            return rows.reshaped(before, shape)
        if kind in ("transpose", "transpose2"):
            order = [axis % rank for axis in attributes.get("perm") or attributes["axis"]]
            return rows.at(map(order.index, rows.axes))
        if kind in ("unsqueeze", "unsqueeze2", "stack"):
            return rows.with_new_axes(self._given_axes(operator), rank)
        if kind in ("squeeze", "squeeze2"):
            dropped = {axis for axis in self._axes(operator) if before[axis] in (1, -1)}
            if len(dropped) != rank - len(shape):  # an open size is kept
                dropped = {axis for axis in dropped if before[axis] == 1}
            return rows.without(dropped)
        if kind == "layer_norm":
            return rows.apart_from(range(attributes["begin_norm_axis"][0], rank))
        if kind in ("tril", "triu", "tril_triu"):
            return rows.apart_from((rank - 2, rank - 1))
        if kind == "top_k":
            return rows.apart_from([rank - 1])
        if kind == "pad" and not any(any(attributes["paddings"][2 * axis : 2 * axis + 2]) for axis in rows.axes):
            return rows
        if kind in kinds.ALONG_AN_AXIS or kind == "gather":
            return rows.apart_from(self._axes(operator, default=(-1,) if kind == "softmax" else None))
        if kind == "gather_nd":  # as in x[:, [0, 2]]. The index's axes take the place of the first ones
            *index_sizes, indexed = self._shapes[operator.operands[1]]
            if indexed > 0:
                return rows.apart_from(range(indexed)).at(axis - indexed + len(index_sizes) for axis in rows.axes)
        if kind in kinds.REDUCE:
            axes = self._axes(operator, default=())
            return rows.apart_from(axes) if len(shape) == rank else rows.without(axes)
        if kind in kinds.CUT_OR_JOIN:
            if rows.axes & self._axes(operator):
                if not rows.is_folded:
                    return replace(rows, turns=self._turns_after_cut_or_join(operator))
                rows = replace(rows, per_row=None)
            return rows.without(set(attributes.get("decrease_axis", ())))
        raise UnknownError

    def _turns_after_cut_or_join(self, operator: Operator) -> int:
        """Along the batch's axis, only whole turns through the batch can be cut apart and put together."""
        source = operator.operands[0]
        if operator.kind == "concat":
            parts = [self._rows[name] for name in self._parts.get(source, (source,))]
            if all(part.turns and part.axes == parts[0].axes for part in parts):
                return sum(part.turns or 0 for part in parts)
        elif operator.kind in ("split", "split_with_num"):
            turns, (count,) = self._rows[source].turns, operator.attributes["num"]
            if turns and count > 0 and turns % count == 0:
                return turns // count
        raise UnknownError

    def _tiled_axes(self, operator: Operator, rank: int) -> set[int]:
        """Those of its result along which whole copies may follow one another. A computed count is -1."""
        times = operator.attributes.get("repeat_times") or operator.attributes.get("expand_times") or ()
        if operator.kind == "tile" and len(operator.operands) > 1:
            given = operator.operands[1]
            if given in self._parts:
                times = times or tuple(self._constants.get(part, (-1,))[0] for part in self._parts[given])
            else:
                times = self._constants.get(given, (-1,) * rank)
        return {axis for axis, count in enumerate(times, rank - len(times)) if count != 1}

    def _masks_to_the_longest(self, operator: Operator) -> bool:
        if len(operator.operands) > 1:
            return self._constants.get(operator.operands[1], (0,))[0] < 0
        return operator.attributes["maxlen"][0] < 0

    def _assigned(self, operator: Operator, rank: int) -> Rows:
        """As in `x[:, 2:] = y`. Both must have the batch first, if they have it."""
        target = operator.operands[0]
        given = {name: self._rows[name] for name in operator.operands if name in self._rows}
        rank_of_part = rank - len(operator.attributes["decrease_axes"])
        for name, rows in given.items():
            if rows.axes != {0} or (name != target and len(self._shapes[name]) != rank_of_part):
                raise UnknownError
        if 0 in self._axes(operator) or operator.attributes["none_axes"]:
            raise UnknownError
        return together(list(given.values()))

    def _broadcast(self, operator: Operator, rank: int) -> Rows:
        """Operands meet at their last axes, unless a legacy operator says where the shorter one begins."""
        (start,) = operator.attributes.get("axis", (-1,)) if operator.kind.startswith("elementwise") else (-1,)
        placed = []
        for name in operator.operands:
            if rows := self._rows.get(name):
                missing = max(0, rank - len(self._shapes[name]))
                placed.append(rows.at(axis + (start if missing and start >= 0 else missing) for axis in rows.axes))
        return together(placed)

    def _product(self, operator: Operator) -> Rows:
        """A vector counts as a matrix of one row or column, which the result lacks."""
        ranks = [len(self._shapes[name]) for name in operator.operands]
        rank = max(2, *ranks)
        placed = []
        for name, own_rank, side in zip(operator.operands, ranks, "xy", strict=True):
            if rows := self._rows.get(name):
                flags = (f"transpose_{side}", f"transpose_{side.upper()}", f"trans_{side}")
                transposed = any(operator.attributes.get(flag) == (1,) for flag in flags)
                summed = own_rank - 1 if (side == "x") != transposed else own_rank - 2
                rows.apart_from([summed if own_rank > 1 else 0])
                kept = rank - 2 if side == "x" else rank - 1
                placed.append(rows.at(kept if axis >= own_rank - 2 else axis + rank - own_rank for axis in rows.axes))
        return together(placed).without({axis for axis, own_rank in enumerate(ranks, rank - 2) if own_rank == 1})

    def _axes(self, operator: Operator, default: Integers | None = None) -> set[int]:
        """Those of its first operand along which it works. To name none is to name all."""
        rank = len(self._shapes[operator.operands[0]])
        given = self._given_axes(operator, default)
        if not given or any(operator.attributes.get(flag) == (1,) for flag in _OVER_ALL_AXES):
            return set(range(rank))
        return {axis + rank if axis < 0 else axis for axis in given}

    def _given_axes(self, operator: Operator, default: Integers | None = None) -> Integers:
        place = kinds.AXIS_OPERANDS.get(operator.kind, 1)
        if place is not None and place < len(operator.operands):
            return self._constants[operator.operands[place]]
        for name in _AXIS_ATTRIBUTES:
            if name in operator.attributes:
                return operator.attributes[name]
        if default is None:
            raise UnknownError
        return default
