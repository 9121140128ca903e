"""A legacy block under construction: its variables, its operators, and the tensors to store beside it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from checkpoints.checkpoint import Array
from serving.paddle_import import import_paddle
from zoo.deployment.legacy.pir import Result

_INT32 = np.iinfo(np.int32)
_INT, _FLOAT, _INTS, _FLOATS, _LONG, _LONGS = 0, 1, 3, 4, 9, 11
"""The types of a legacy attribute."""


@dataclass(frozen=True)
class Constant:
    """A parameter or a literal. It becomes an attribute or a stored tensor, as each of its readers needs."""

    array: Array
    name: str = "constant"


class LegacyBlock:
    def __init__(self, program: Any, reserved: Collection[str]) -> None:
        """No variable gets one of the `reserved` names, except through `variable`."""
        self._block = program.global_block()
        self._taken = {*reserved, "feed", "fetch"}
        self._numbers = count()
        self.stored: dict[str, Array] = {}

    def new_name(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            name = f"{stem}.{next(self._numbers)}"
        self._taken.add(name)
        return name

    def variable(self, name: str, like: Result, persistable: bool = False) -> Any:
        return self._block.create_var(
            name=name, shape=like.shape, dtype=like.dtype or "float32", persistable=persistable, stop_gradient=True
        )

    def tensor(self, value: Any) -> Any:
        """The variable for a value, or the variables for a list.

        Each reader of a constant gets its own copy, since fusing and rounding change weights in place.
        """
        if isinstance(value, list):
            return [self.tensor(item) for item in value]
        if not isinstance(value, Constant):
            return value
        name = self.new_name(value.name)
        self.stored[name] = value.array
        return self.variable(name, Result(0, value.array.dtype.name, value.array.shape), persistable=True)

    def append(
        self, kind: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any], attributes: Mapping[str, Any]
    ) -> None:
        """Attributes that the operator does not have, such as PIR's `place`, are left out."""
        prototype = import_paddle().base.framework.OpProtoHolder.instance().get_op_proto(kind)
        typed = {
            wanted.name: _as_type(attributes[wanted.name], wanted.type)
            for wanted in prototype.attrs
            if wanted.name in attributes
        }
        self._block.append_op(type=kind, inputs=dict(inputs), outputs=dict(outputs), attrs=typed)


def _as_type(value: Any, kind: int) -> Any:
    if kind in (_INTS, _FLOATS, _LONGS):
        item = {_INTS: _INT, _FLOATS: _FLOAT, _LONGS: _LONG}[kind]
        return [_as_type(number, item) for number in np.ravel(value).tolist()]
    if kind == _INT and isinstance(value, str):
        return _type_code(value)
    if kind not in (_INT, _FLOAT, _LONG):
        return value
    number = np.asarray(value).item()
    if kind == _INT:  # PIR ends an open slice at the largest int64
        return int(min(max(number, _INT32.min), _INT32.max))
    return float(number) if kind == _FLOAT else int(number)


def _type_code(dtype: str) -> int:
    if dtype.startswith("Undefined"):
        return -1
    return int(import_paddle().base.framework.convert_np_dtype_to_proto_type(dtype))
