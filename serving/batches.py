"""From requests to one call of the predictor, and from its outputs back to an answer for each request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from checkpoints.checkpoint import Array
from serving.errors import summary
from serving.forks import CrashError
from serving.guard import GuardedPredictor, OneDnnError
from serving.heartbeat import made_progress
from serving.lod import Value, divides_into, fault_in_offsets, join, part
from serving.signature import Port

Request = Mapping[str, Array]
Outputs = dict[str, Array]
Values = list[Value]
"""One for each input port, or for each output port."""


@dataclass(frozen=True)
class Refusal:
    reason: str
    invalid: bool
    """Whether the request was at fault, and not the server."""
    by_onednn: bool = False
    """Whether plain Paddle would have answered."""


class Batcher:
    def __init__(self, predictor: GuardedPredictor, inputs: list[Port], outputs: list[Port], batched: bool) -> None:
        self.predictor = predictor
        self.inputs = inputs
        self.outputs = outputs
        self.batched = batched
        self.rows_are_independent = batched
        """Until a trial has settled it, this is taken for granted."""
        self.joins_requests = False
        """Whether requests may share a call. This takes more evidence than filling up a request's own batch."""
        self.needs_offsets = {port.name for port in inputs if port.offsets}
        """The inputs that must come with their offsets."""
        self.calls = self.rows = 0
        self.declared_rows = -1
        """The one batch size that the program declares, or -1."""
        if batched and not self.needs_offsets:
            self.declared_rows = max((port.spec.shape[0] for port in inputs if port.spec.shape), default=-1)

    def read(self, request: Request) -> Values | Refusal:
        """A request as the program takes it."""
        try:
            return [self._input(request, port) for port in self.inputs]
        except ValueError as error:
            return Refusal(str(error), invalid=True)

    def write(self, values: Values) -> Outputs:
        """The program's outputs as the client gets them. Offsets are empty where Paddle gave none."""
        outputs = {}
        for port, value in zip(self.outputs, values, strict=True):
            stands_for_a_scalar = port.shape[value.array.ndim :] == (1,)
            outputs[port.name] = value.array[..., None] if stands_for_a_scalar else value.array
            for level, name in enumerate(port.offsets):
                offsets = np.array(value.lod[level] if level < len(value.lod) else (), np.int64)
                outputs[name] = offsets[None] if self.batched else offsets
        return outputs

    def alone(self, request: Values, risky: bool = False) -> Values | Refusal:
        """`risky` says that its values may crash Paddle."""
        try:
            return self._predict(request, risky)
        except OneDnnError as error:
            return Refusal(str(error), invalid=False, by_onednn=True)
        except CrashError as error:
            return Refusal(f"{error} on this input", invalid=True)
        except Exception as error:  # Paddle maps its C++ errors to many built-in types
            reason = summary(error)
            return Refusal(reason, invalid=isinstance(error, ValueError | IndexError) or "(InvalidArgument)" in reason)

    def together(self, requests: Sequence[Values], risky: bool = False) -> list[Values] | None:
        """Each request's share of one call's outputs. None if the call fails, or they cannot be told apart."""
        outputs = self.alone([join(values) for values in zip(*requests, strict=True)], risky)
        bounds = list(accumulate((request[0].items for request in requests), initial=0))
        if isinstance(outputs, Refusal) or not all(divides_into(value, bounds[-1]) for value in outputs):
            return None
        return [[part(value, start, end) for value in outputs] for start, end in pairwise(bounds)]

    def _input(self, request: Request, port: Port) -> Value:
        if port.name not in request:
            raise ValueError(f"the input {port.name} is missing")
        array = request[port.name]
        if not array.size:
            raise ValueError(f"the input {port.name} is empty")
        if any(0 <= wanted != size for wanted, size in zip(port.shape, array.shape, strict=False)):
            raise ValueError(f"the input {port.name} is {list(array.shape)}, and the model takes {list(port.shape)}")
        missing = [name for name in port.offsets if name not in request]
        if missing and (port.name in self.needs_offsets or len(missing) < len(port.offsets)):
            raise ValueError(
                f"the input {missing[0]} is missing: it holds the offsets at which the sequences in {port.name} begin "
                "and end, such as [0, 3, 5] for two of 3 and 2 rows"
            )
        levels = [request[name] for name in port.offsets if name in request]
        if self.batched and port.offsets:  # each row of the batch is a tensor with offsets of its own
            if any(level.shape[:-1] != array.shape[:1] for level in levels):
                raise ValueError(
                    f"{port.offsets[0]} must have a row of offsets for each of the {len(array)} in the batch"
                )
            return join([_sequences(port, rows, [level[n] for level in levels]) for n, rows in enumerate(array)])
        if levels:
            return _sequences(port, array, levels)
        has_axis_for_a_scalar = port.shape[len(port.spec.shape) :] == (1,)  # Triton has no scalars
        return Value(array.reshape(array.shape[: len(port.spec.shape)]) if has_axis_for_a_scalar else array)

    def _predict(self, inputs: Values, risky: bool) -> Values:
        rows, size = inputs[0].items if self.batched else 1, self.declared_rows
        # Rows that fill up a batch would change the answer of a model that mixes them.
        if size > 0 and rows != size and (self.rows_are_independent or rows % size == 0):
            return self._in_declared_batches(inputs, risky)
        return self._call(inputs, risky)

    def _in_declared_batches(self, inputs: Values, risky: bool) -> Values:
        """A program may have its batch size built in, so it gets whole batches, filled up with the last row."""
        rows, size = inputs[0].items, self.declared_rows
        batches = []
        for start in range(0, rows, size):
            indices = np.arange(start, start + size).clip(max=rows - 1)
            batches.append(self._call([Value(value.array[indices]) for value in inputs], risky))
        outputs = [_without_marks(values, size) for values in zip(*batches, strict=True)]
        if all(divides_into(value, size) for values in outputs for value in values):
            return [part(join(values), 0, rows) for values in outputs]
        return self._call(inputs, risky)  # the outputs are not by row, so only Paddle can say what the whole gives

    def _call(self, inputs: Values, risky: bool) -> Values:
        risky = risky or any(value.has_an_empty_sequence for value in inputs)
        made_progress()  # one batch of Triton's may be many calls
        outputs = self.predictor.run(inputs, risky)
        self.calls += 1
        self.rows += inputs[0].items if self.batched else 1
        return [outputs[port.place] for port in self.outputs]


def _without_marks(values: Sequence[Value], items: int) -> Sequence[Value]:
    """Where Paddle's NMS finds nothing it gives [[-1]]. Beside batches with boxes, that is no rows for each item."""
    is_mark = [bool(value.lod) and value.array.shape == (1, 1) and value.array.item() == -1 for value in values]
    if all(is_mark) or not any(is_mark):
        return values
    nothing = Value(values[is_mark.index(False)].array[:0], ((0,) * (items + 1),))
    if nothing.array.shape[1:] == (1,):  # then -1 may be a value like any other
        return values
    return [nothing if mark else value for value, mark in zip(values, is_mark, strict=True)]


def _sequences(port: Port, array: Array, levels: list[Array]) -> Value:
    if any(level.ndim != 1 for level in levels):
        raise ValueError(f"{port.offsets[0]} must be a flat list of offsets")
    value = Value(array, tuple(tuple(level.tolist()) for level in levels))
    if fault := fault_in_offsets(port.name, value):
        raise ValueError(fault)
    return value
