"""A PIR program's main block, with all that it takes to build it again: every attribute, and each value's type."""

import json
from dataclasses import dataclass
from typing import Any

from checkpoints.formats.blobs import damaged

ABSENT = 0
"""The number of an optional operand that is not given."""
_BUILT_IN = "0"
_DTYPES = {
    **{"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"},
    **{"ui8": "uint8", "i8": "int8", "i16": "int16", "i32": "int32", "i64": "int64"},
}


@dataclass(frozen=True)
class Result:
    number: int
    dtype: str = ""
    """Empty for what is not a dense tensor."""
    shape: tuple[int, ...] = ()
    items: tuple["Result", ...] = ()
    """Of a list of tensors."""


@dataclass(frozen=True)
class Operation:
    kind: str
    """Those of the built-in dialect, which make lists and take them apart, start with "builtin."."""
    operands: tuple[int, ...]
    results: tuple[Result, ...]
    attributes: dict[str, Any]


def read_operations(content: bytes) -> list[Operation]:
    """`content` is a PIR program that `read_program` accepts."""
    try:
        return [_operation(entry) for entry in json.loads(content)["program"]["regions"][0]["blocks"][0]["ops"]]
    except (LookupError, TypeError, ValueError, AttributeError):
        raise damaged("its operators are not laid out as a program's") from None


def _operation(entry: Any) -> Operation:
    if entry["#"] == "p":
        return Operation("parameter", (), (_result(entry["O"]["%"], entry["O"]["TT"]),), {"name": entry["A"][3]})
    dialect, _, kind = entry["#"].partition(".")
    return Operation(
        f"builtin.{kind}" if dialect == _BUILT_IN else kind,
        tuple(operand["%"] for operand in entry["I"]),
        tuple(_result(result["%"], result["TT"]) for result in entry["O"]),
        {attribute["N"]: _attribute(attribute["AT"]) for attribute in entry["A"]},
    )


def _result(number: int, kind: Any) -> Result:
    if kind["#"] == "0.t_vec":
        return Result(number, items=tuple(_result(number, item) for item in kind["D"]))
    if kind["#"] != "0.t_dtensor":
        return Result(number)
    element, shape = kind["D"][:2]
    code = element["#"].partition(".t_")[2]
    return Result(number, _DTYPES.get(code, code), tuple(shape))


def _attribute(attribute: Any) -> Any:
    if "VD" in attribute:  # an infinity or a NaN, which JSON has no number for
        return float(attribute["VD"])
    if attribute["#"] == "0.a_array":
        return [_attribute(item) for item in attribute["D"]]
    if attribute["#"] == "1.a_scalar":  # its type, then its value
        return attribute["D"][1]
    return attribute.get("D")
