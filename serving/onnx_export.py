"""An exported program as an ONNX model, by paddle2onnx."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from serving.errors import ServingError, summary
from serving.forks import CrashError, in_a_fork
from serving.paddle_import import import_paddle
from serving.programs import ProgramFiles, reads_pir

PACKAGES = ("paddle2onnx", "onnx", "onnxruntime")
OPSET = 17
"""paddle2onnx takes a later one if an operator needs it."""


def lacking_packages() -> list[str]:
    """Those of the `ort` extra that are not installed."""
    return [name for name in PACKAGES if find_spec(name) is None]


def to_onnx(files: ProgramFiles) -> bytes:
    """The serialised model. Its inputs and outputs are in the program's order, under paddle2onnx's own names.

    paddle2onnx prints, aborts on what it cannot convert and changes Paddle's global state, so it runs in a fork.
    """
    _require_converter()
    files.verify()
    with tempfile.TemporaryDirectory(prefix="paddle-zoo-onnx-") as scratch:
        log = Path(scratch, "log")
        try:
            model = in_a_fork(lambda: _convert(files, Path(scratch), log))
        except Exception as error:  # Paddle maps its C++ errors to many built-in types
            failure = str(error).replace("Paddle", "it") if isinstance(error, CrashError) else summary(error)
        else:
            if model:
                return model
            failure = "it gave no model"
        printed = log.read_text(errors="replace") if log.exists() else ""
    raise ServingError(f"paddle2onnx cannot convert {files.path}: {_cause(printed) or failure}")


def _require_converter() -> None:
    if not reads_pir():
        raise ServingError(f"ort needs Paddle 3, as paddle2onnx does, and this is {import_paddle().__version__}")
    if lacking := lacking_packages():
        raise ServingError(
            f"ort needs {', '.join(lacking)}: install paddle-zoo with its `ort` extra, as in: pip install '.[ort]'"
        )


def _convert(files: ProgramFiles, scratch: Path, log: Path) -> bytes:
    with _printing_to(log):
        import paddle2onnx

        # Given a file to save to, it would call Polygraphy and have that install packages.
        model: bytes = paddle2onnx.export(str(files.path), str(files.parameters or ""), None, OPSET)
    return model


@contextmanager
def _printing_to(log: Path) -> Iterator[None]:
    """Also what C++ prints."""
    originals = {number: os.dup(number) for number in (1, 2)}
    try:
        with log.open("wb") as file:
            for number in originals:
                os.dup2(file.fileno(), number)
        yield
    finally:
        for number, original in originals.items():
            os.dup2(original, number)
            os.close(original)


def _cause(printed: str) -> str:
    errors = re.findall(r"\[ERROR\](?:\[[^]]*\])*\s*(.+)", printed)
    return errors[0][:300] if errors else ""
