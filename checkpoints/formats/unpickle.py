"""Reading a pickle without running it.

Python's own unpickler imports and calls what a file names, and allocates what a file declares. This one
walks the opcodes and builds plain data. A name that is not in the allow-list ends the reading.
"""

import pickletools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.formats.blobs import BFLOAT16, FormatError, Reader, array_from, damaged

MAX_OPCODES = 5_000_000
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERAL = re.compile(r"(SHORT_)?BIN(BYTES|STRING|UNICODE)8?|BININT[12]?|BINFLOAT|LONG[14]?|INT|BYTEARRAY8")
_LITERALS = {opcode.name for opcode in pickletools.opcodes if _LITERAL.fullmatch(opcode.name)}

Builders = Mapping[str, Callable[..., object]]
"""For each allowed name, our own function that stands in for it."""


@dataclass(frozen=True)
class Name:
    text: str


class PickledArray:
    """NumPy pickles an empty array first, and fills it afterwards."""

    array: Array | None = None

    def fill(self, state: Any) -> None:
        _, shape, dtype, fortran, content = state
        self.array = array_from(_as_bytes(content), dtype.numpy(), shape, bool(fortran))


@dataclass
class _PickledType:
    code: str
    order: str = "<"

    def fill(self, state: Any) -> None:
        self.order = ">" if state[1] == ">" else "<"

    def numpy(self) -> np.dtype[Any]:
        # Paddle has no uint16: it stores bfloat16 under that type.
        return BFLOAT16 if self.code == "u2" and self.order == "<" else np.dtype(self.order + self.code)


def _dtype(code: object, *flags: object) -> _PickledType:
    if not isinstance(code, str) or not re.fullmatch(r"b1|[iu][1248]|f[248]|c8|c16|[SU]\d{1,4}", code):
        raise FormatError("holds an array that is not of numbers, which is refused")
    return _PickledType(code)


def _as_bytes(content: object) -> bytes | bytearray:
    if isinstance(content, str):
        return content.encode("latin-1")  # Python 2's strings, and protocol 2's spelling of bytes
    if not isinstance(content, bytes | bytearray):
        raise damaged("an array has no bytes")
    return content


def _paddle_eval(source: object, variables: dict[str, object]) -> object:
    """Paddle pickles a bare DenseTensor as eval("data", {"data": array}). Only that very form is read."""
    if source != "data" or list(variables) != ["data"]:
        raise FormatError("would run code when unpickled (it calls eval), so it is refused")
    return variables["data"]


def _sequence(items: object = ()) -> tuple[object, ...]:
    if not isinstance(items, tuple | list):
        raise damaged("a tuple or set is not made of items")
    return tuple(items) if len(items) < 1000 else ()


def _ordered_dict(pairs: object = ()) -> dict[object, object]:
    if not isinstance(pairs, tuple | list):
        raise damaged("a dictionary is not made of pairs")
    return {_key(key): value for key, value in pairs}


NUMPY: Builders = {
    "numpy.ndarray": lambda *arguments: None,
    "numpy.dtype": _dtype,
    "numpy.core.multiarray._reconstruct": lambda *arguments: PickledArray(),
    "numpy.core.multiarray.scalar": lambda dtype, content: array_from(_as_bytes(content), dtype.numpy(), ())[()],
    "numpy.core.numeric._frombuffer": lambda content, dtype, shape, order: array_from(
        _as_bytes(content), dtype.numpy(), shape, order == "F"
    ),
    "_codecs.encode": lambda text, encoding: text,
    "builtins.bytes": lambda: b"",
    "builtins.eval": _paddle_eval,
    "builtins.set": _sequence,
    "builtins.tuple": _sequence,
    "collections.OrderedDict": _ordered_dict,
}


def unpickle(reader: Reader, builders: Builders = NUMPY, persistent: Callable[[Any], object] | None = None) -> object:
    """The next pickle in `reader`, in which arrays are ndarrays or PickledArrays."""
    try:
        return _Machine(builders, persistent).run(reader)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise damaged(f"its pickle breaks off near byte {reader.file.tell():,} ({str(error)[:80]})") from None


def _key(key: object) -> object:
    parts = key if isinstance(key, tuple) and len(key) < 20 else (key,)
    if not all(part is None or isinstance(part, str | bytes | int | float | np.generic) for part in parts):
        raise damaged("a dictionary has a key that is neither text nor a number")
    return key


class _Machine:
    def __init__(self, builders: Builders, persistent: Callable[[Any], object] | None) -> None:
        self.builders, self.persistent = builders, persistent
        self.stack: list[Any] = []
        self.below: list[list[Any]] = []
        self.memo: dict[int, object] = {}

    def run(self, reader: Reader) -> object:
        for count, (opcode, argument, _) in enumerate(pickletools.genops(reader)):  # type: ignore[arg-type]
            if count > MAX_OPCODES:
                raise FormatError(f"has more than {MAX_OPCODES:,} pickle instructions, the limit")
            self.step(opcode.name, argument)
        return self.stack.pop()

    def pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def pop_to_mark(self) -> list[Any]:
        items, self.stack = self.stack, self.below.pop()
        return items

    def name(self, module: object, name: object) -> Name:
        if not isinstance(module, str) or not isinstance(name, str):
            raise damaged("a name is not text")
        text = f"{module}.{name}".replace("numpy._core.", "numpy.core.").replace("__builtin__.", "builtins.")
        if text not in self.builders:
            raise FormatError(
                f"would run code when unpickled (it names {text[:100]!r}), so it is refused: save only the state dict"
            )
        return Name(text)

    def step(self, opcode: str, argument: Any) -> None:
        result: object
        match opcode:
            case "PROTO" | "FRAME" | "STOP" | "READONLY_BUFFER":
                return
            case "MARK":
                self.below.append(self.stack)
                self.stack = []
                return
            case "MEMOIZE" | "BINPUT" | "LONG_BINPUT":
                self.memo[len(self.memo) if argument is None else argument] = self.stack[-1]
                return
            case "BINGET" | "LONG_BINGET":
                result = self.memo[argument]
            case _ if opcode in _LITERALS:
                result = argument
            case _ if opcode in _CONSTANTS:
                result = _CONSTANTS[opcode]
            case "EMPTY_DICT":
                result = {}
            case "EMPTY_LIST" | "EMPTY_SET":
                result = []
            case "EMPTY_TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                result = tuple(self.pop(0 if opcode == "EMPTY_TUPLE" else int(opcode[-1])))
            case "TUPLE" | "FROZENSET":
                result = tuple(self.pop_to_mark())
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self.pop(1) if opcode == "APPEND" else self.pop_to_mark()
                list.extend(self.stack[-1], items)
                return
            case "SETITEM" | "SETITEMS":
                items = self.pop(2) if opcode == "SETITEM" else self.pop_to_mark()
                dict.update(self.stack[-1], zip(map(_key, items[::2]), items[1::2], strict=True))
                return
            case "GLOBAL":
                result = self.name(*argument.split(" "))
            case "STACK_GLOBAL":
                result = self.name(*self.pop(2))
            case "REDUCE" | "NEWOBJ":
                function, arguments = self.pop(2)
                if not isinstance(function, Name) or not isinstance(arguments, tuple):
                    raise damaged("a call has no function")
                result = self.builders[function.text](*arguments)
            case "BUILD":
                state = self.stack.pop()
                if isinstance(self.stack[-1], PickledArray | _PickledType):
                    self.stack[-1].fill(state)
                return  # other objects' attributes, such as a PyTorch state dict's _metadata, are not needed
            case "BINPERSID" if self.persistent:
                result = self.persistent(self.stack.pop())
            case _:
                raise FormatError(f"uses the pickle instruction {opcode}, which no checkpoint needs, so it is refused")
        self.stack.append(result)
