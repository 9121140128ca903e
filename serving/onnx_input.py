"""Any export in the one form that paddle2onnx reads rightly: a PIR program, and one file of its parameters."""

import json
import math
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any

from checkpoints.checkpoint import Program
from checkpoints.formats.blobs import Blob
from checkpoints.formats.finding import files_in, outline
from checkpoints.formats.inference import read_inference
from checkpoints.formats.stream import write_stream
from serving.errors import ServingError
from serving.paddle_import import import_paddle
from serving.programs import ProgramFiles

PROGRAM = "model.json"
PARAMETERS = "model.pdiparams"
OPEN_PART = 1_000_003
"""Stands for the size of each equal part into which an open size is split. `serving.onnx_export` takes it out again."""
_FREE_NUMBERS = 1 << 30
"""A program numbers its values from 1."""
_READ_AS_FLOATS = (
    *("group_norm", "layer_norm", "leaky_relu", "p_norm", "pad3d", "softplus"),
    *("bicubic_interp", "bilinear_interp", "linear_interp", "nearest_interp", "trilinear_interp"),
)
"""Paddle has widened, or is widening, their attributes to doubles, which paddle2onnx ignores or fails on."""

Document = dict[str, Any]
"""A PIR program's JSON, or a part of it."""


def input_name(place: int) -> str:
    return f"zoo.input.{place}"


def output_name(place: int) -> str:
    return f"zoo.output.{place}"


def write_copy(files: ProgramFiles, folder: Path) -> None:
    """Raises `ServingError` for a program that paddle2onnx is known to give other answers."""
    original = read_inference(files.path.name, files_in(files.path.parent))
    assert original.program is not None
    copy = folder / PROGRAM
    _write_as_current_pir(files, copy)
    written = outline(Blob(PROGRAM, copy))
    document = json.loads(copy.read_bytes())
    _refuse_what_converts_wrongly(document)
    for operator in _all_operators(document["program"]):
        if kind_of(operator).removesuffix("_") in _READ_AS_FLOATS:
            operator["A"] = json.loads(json.dumps(operator["A"]).replace('.a_f64"', '.a_f32"'))
    _give_open_splits_a_size(document)
    _name_inputs(document, original.program)
    _name_outputs(document, written)
    copy.write_text(json.dumps(document))
    if written.parameters:
        with (folder / PARAMETERS).open("wb") as file:
            write_stream((original.tensors[spec.name] for spec in written.parameters), file)


def operators_of(document: Document) -> list[Document]:
    """Those of its main block."""
    operators: list[Document] = document["program"]["regions"][0]["blocks"][0]["ops"]
    return operators


def kind_of(operator: Document) -> str:
    return str(operator["#"]).partition(".")[2]


def _write_as_current_pir(files: ProgramFiles, copy: Path) -> None:
    """paddle2onnx's own translation takes only a .pdmodel, and saves it by a function that may drop a final + 1."""
    paddle = import_paddle()
    if files.program.kind == "legacy":
        with paddle.pir_utils.OldIrGuard():
            legacy = paddle.static.Program.parse_from_string(files.path.read_bytes())
        program = paddle.pir.translate_to_pir(legacy.desc)
    else:  # Paddle upgrades an older program as it reads it, which would undo the changes to the copy
        copy.write_bytes(files.path.read_bytes())
        program = paddle.pir.Program()
        paddle.base.core.deserialize_pir_program(str(copy), program)
    paddle.base.core.serialize_pir_program(program, str(copy))


def _all_operators(owner: Document) -> Iterator[Document]:
    for region in owner.get("regions", []):
        for block in region["blocks"]:
            for operator in block["ops"]:
                yield operator
                yield from _all_operators(operator)


def _attributes(operator: Document) -> Document:
    return {attribute["N"]: attribute["AT"] for attribute in operator["A"]}


def _results(operator: Document) -> list[Document]:
    return operator["O"] if isinstance(operator["O"], list) else [operator["O"]]


def _refuse_what_converts_wrongly(document: Document) -> None:
    shapes: dict[int, list[int]] = {}
    for operator in _all_operators(document["program"]):
        kind = kind_of(operator).removesuffix("_")
        results = _results(operator)
        shapes |= {each["%"]: each["TT"]["D"][1] for each in results if each["TT"]["#"].endswith(".t_dtensor")}
        if kind == "hardtanh" and [_attributes(operator)[name]["D"] for name in ("t_min", "t_max")] != [-1, 1]:
            raise ServingError("it ignores the bounds of the operator hardtanh")
        if "pool" in kind and _attributes(operator).get("adaptive", {}).get("D"):
            before, after = shapes.get(operator["I"][0]["%"], []), shapes[results[0]["%"]]
            if not all(map(_has_even_windows, before, after)):
                raise ServingError(f"it has no uneven windows, which the adaptive {kind} of {before} to {after} needs")


def _has_even_windows(size: int, windows: int) -> bool:
    """Whether adaptive pooling along an axis is pooling with one kernel and one stride. An open size may be."""
    if min(size, windows) <= 0:
        return True
    stride = size // windows
    kernel = size - (windows - 1) * stride
    return all(
        (n * size // windows, math.ceil((n + 1) * size / windows)) == (n * stride, n * stride + kernel)
        for n in range(windows)
    )


def _give_open_splits_a_size(document: Document) -> None:
    """paddle2onnx splits only a known size into equal parts. An assignment makes one up for the split alone."""
    makers: dict[int, tuple[Document, Document]] = {}
    operators: list[Document] = []
    for operator in operators_of(document):
        makers |= {result["%"]: (operator, result["TT"]) for result in _results(operator)}
        if kind_of(operator) == "split_with_num":
            (_, declared), (axis_maker, _) = (makers[operand["%"]] for operand in operator["I"])
            axis = int(_attributes(axis_maker)["value"]["D"]) if kind_of(axis_maker) == "full" else None
            if axis is not None and declared["D"][1][axis] < 0:
                made_up, sized = deepcopy(declared), {"%": 2 * _FREE_NUMBERS - len(operators) - 1}
                made_up["D"][1][axis] = OPEN_PART * _attributes(operator)["num"]["D"]
                assign = operator["#"].replace("split_with_num", "assign")
                operators.append(
                    {"#": assign, "A": [], "I": operator["I"][:1], "O": [sized | {"TT": made_up}], "OA": []}
                )
                operator["I"][0] = sized
        operators.append(operator)
    operators_of(document)[:] = operators


def _name_inputs(document: Document, original: Program) -> None:
    """By their places, since a translation may change their order."""
    places = {spec.name: place for place, spec in enumerate(original.inputs)}
    for operator in operators_of(document):
        if kind_of(operator) in ("data", "feed") and (name := _attributes(operator)["name"])["D"] in places:
            name["D"] = input_name(places[name["D"]])


def _name_outputs(document: Document, program: Program) -> None:
    """Each is first cast to its own type, since paddle2onnx loses one that is also an input or another output."""
    operators = []
    for operator in operators_of(document):
        if kind_of(operator) == "fetch":
            attributes, dialect = _attributes(operator), operator["#"].partition(".")[0]
            place = attributes["col"]["D"]
            attributes["name"]["D"] = output_name(place)
            dtype = {"N": "dtype", "AT": {"#": f"{dialect}.a_dtype", "D": program.outputs[place].dtype}}
            cast = {"%": _FREE_NUMBERS + place}
            result = operator["O"][0] | cast
            operators.append({"#": f"{dialect}.cast", "A": [dtype], "I": operator["I"], "O": [result], "OA": []})
            operator["I"] = [cast]
        operators.append(operator)
    operators_of(document)[:] = operators
