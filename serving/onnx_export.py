"""An exported program as an ONNX model, by paddle2onnx.

paddle2onnx prints, and aborts on what it cannot convert. So it runs in a fork, on a copy of the export.
"""

import json
import re
import tempfile
from bisect import bisect_left
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from serving.errors import ServingError, summary
from serving.forks import CrashError, in_a_fork
from serving.heartbeat import made_progress
from serving.onnx_input import OPEN_PART, PARAMETERS, PROGRAM, kind_of, operators_of, write_copy
from serving.paddle_import import import_paddle
from serving.printing import printing_to
from serving.programs import ProgramFiles, reads_pir

PACKAGES = ("paddle2onnx", "onnx", "onnxruntime")
OPSET = 17
"""paddle2onnx takes a later one if an operator needs it."""
_COUNTS_SPLITS = 18
"""From this opset on, a Split needs either its sizes or their number."""
_LOG = "log"
_OVERFLOW = "overflow"
"""Gets the weights of a model that is too large for one protocol buffer."""
_UNSUPPORTED = "Due to the unsupported operators"


def lacking_packages() -> list[str]:
    """Those of the `ort` extra that are not installed."""
    return [name for name in PACKAGES if find_spec(name) is None]


def obstacle() -> str | None:
    """Why no program can be converted and run here."""
    if not reads_pir():
        return f"the ort accelerator needs Paddle 3, as paddle2onnx does, and this is {import_paddle().__version__}"
    if lacking := lacking_packages():
        return (
            f"the ort accelerator needs {', '.join(lacking)}: "
            "install paddle-zoo with its `ort` extra, as in: pip install '.[ort]'"
        )
    return None


def to_onnx(files: ProgramFiles) -> bytes:
    """The serialised model, with the tensor names of `serving.onnx_input`."""
    if reason := obstacle():
        raise ServingError(reason)
    files.verify()
    with tempfile.TemporaryDirectory(prefix="zoo-onnx-") as scratch:
        folder = Path(scratch)
        try:
            in_a_fork(lambda: write_copy(files, folder))
            model = in_a_fork(lambda: _convert(folder / PROGRAM))
        except Exception as error:  # Paddle maps its C++ errors to many built-in types
            raise ServingError(f"paddle2onnx cannot convert {files.path}: {_cause(folder, error)}") from None
    made_progress()
    return model


def _convert(program: Path) -> bytes:
    folder = program.parent
    with printing_to(folder / _LOG):
        import paddle2onnx

        # Given a file to save to, it would call Polygraphy and let that install packages.
        model: bytes = paddle2onnx.export(
            str(program), str(folder / PARAMETERS), None, OPSET, external_file=str(folder / _OVERFLOW)
        )
    if (folder / _OVERFLOW).exists():
        raise ServingError("it is larger than 2 GiB, the limit of an ONNX model")
    if not model:
        raise ServingError("it gave no model")
    return _with_open_splits(model)


def _with_open_splits(serialised: bytes) -> bytes:
    """A Split without sizes makes equal parts of whatever it gets."""
    import onnx

    model = onnx.load_from_string(serialised)
    constants = {node.output[0]: node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"}
    for node in model.graph.node:
        sizes = constants.get(node.input[-1]) if node.op_type == "Split" else None
        if sizes is not None and (onnx.numpy_helper.to_array(sizes) == OPEN_PART).all():
            del node.input[-1]
            if model.opset_import[0].version >= _COUNTS_SPLITS:
                node.attribute.append(onnx.helper.make_attribute("num_outputs", len(node.output)))
    return bytes(model.SerializeToString())


def _printed(folder: Path) -> str:
    return (folder / _LOG).read_text(errors="replace") if (folder / _LOG).exists() else ""


def _cause(folder: Path, error: Exception) -> str:
    printed = _printed(folder)
    if errors := re.findall(r"\[ERROR\]\s*(?:\[Paddle2ONNX\])?\s*(.+)", printed):
        if _UNSUPPORTED in errors[0]:
            return f"it does not support the operator {_first_unsupported(folder)}"
        return str(errors[0][:300])
    if isinstance(error, CrashError):
        return str(error).replace("Paddle", "it")
    return str(error) if isinstance(error, ServingError) else summary(error)


def _first_unsupported(folder: Path) -> str:
    """paddle2onnx does not say which it is. It ends the shortest beginning of the program that is refused."""
    document = json.loads((folder / PROGRAM).read_bytes())
    operators = list(operators_of(document))
    beginning = folder / "beginning.json"

    def is_refused(last: int) -> bool:
        operators_of(document)[:] = operators[: last + 1]
        beginning.write_text(json.dumps(document))
        with suppress(Exception):  # without outputs it may fail in other ways too
            in_a_fork(lambda: bool(_convert(beginning)))
        return _UNSUPPORTED in _printed(folder)

    return kind_of(operators[bisect_left(range(len(operators) - 1), True, key=is_refused)])
