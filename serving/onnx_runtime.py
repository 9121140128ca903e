"""ONNX Runtime on one exported program, for the `ort` accelerator."""

import os
from collections.abc import Sequence
from typing import Any

from checkpoints.checkpoint import Array, Spec
from checkpoints.formats.blobs import Blob
from checkpoints.formats.finding import outline
from serving.devices import Device, core_count
from serving.errors import ServingError, summary
from serving.forks import in_a_fork
from serving.lod import as_array
from serving.onnx_export import obstacle, to_onnx
from serving.onnx_input import input_name, output_name
from serving.options import Options
from serving.paddle_import import import_paddle
from serving.programs import ProgramFiles

_UNSUPPORTED_TYPES = ("int16", "bfloat16", "complex64", "complex128")
_FATAL_ONLY = 4
"""What it would log as an error, it also raises."""


def import_onnxruntime() -> Any:
    """Without its telemetry, which would send events to Microsoft. The call alone comes too late for the first."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise ServingError(f"onnxruntime does not import: {error}") from None
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def is_left_to_paddle() -> bool:
    """Whether the extra is of no use here, and this Paddle was built with an ONNX Runtime of its own."""

    def is_built_in() -> bool:
        config = import_paddle().inference.Config()
        config.enable_onnxruntime()
        return bool(config.onnxruntime_enabled())

    return obstacle() is not None and in_a_fork(is_built_in)  # where it is not, Paddle prints an error


class OnnxSession:
    """Arrays or eager tensors in, arrays out, both in the program's order. The files are not needed afterwards."""

    def __init__(self, files: ProgramFiles, device: Device, options: Options) -> None:
        _require_support(files, device, options)
        self._outputs = outline(Blob(files.path.name, files.path)).outputs  # a classifier's public ones are others
        self._public_names = {input_name(place): spec.name for place, spec in enumerate(files.program.inputs)}
        self._threads = options.threads or core_count()
        self._model = to_onnx(files)
        self._runtime = import_onnxruntime()
        try:
            self._sessions = {os.getpid(): self._new_session()}
        except Exception as error:  # its errors share no base class
            raise ServingError(f"ONNX Runtime cannot load {files.path} as converted ({summary(error)})") from None

    def __call__(self, inputs: Sequence[Any]) -> list[Array]:
        feeds = {name: as_array(each) for name, each in zip(self._public_names, inputs, strict=True)}
        names = [output_name(place) for place in range(len(self._outputs))]
        try:
            outputs = self._session().run(names, feeds)
        except Exception as error:  # its errors share no base class
            is_invalid = isinstance(error, self._runtime.capi.onnxruntime_pybind11_state.InvalidArgument)
            raise (ValueError if is_invalid else RuntimeError)(self._explained(error)) from None
        return list(map(_with_declared_rank, outputs, self._outputs))

    def _session(self) -> Any:
        """A fork lacks the threads of its parent's session. It builds its own, and must never free the other."""
        if self._threads == 1:
            return next(iter(self._sessions.values()))
        if os.getpid() not in self._sessions:
            self._sessions[os.getpid()] = self._new_session()
        return self._sessions[os.getpid()]

    def _new_session(self) -> Any:
        settings = self._runtime.SessionOptions()
        settings.intra_op_num_threads = self._threads
        settings.log_severity_level = _FATAL_ONLY
        settings.add_session_config_entry("session.force_spinning_stop", "1")  # between calls, others need the cores
        return self._runtime.InferenceSession(self._model, settings, ["CPUExecutionProvider"], enable_fallback=False)

    def _explained(self, error: Exception) -> str:
        """On one line, with the inputs' public names."""
        words = str(error).split(" : ", 3)[-1].split()
        return " ".join(self._public_names.get(word, word) for word in words)


def _require_support(files: ProgramFiles, device: Device, options: Options) -> None:
    if not device.is_cpu:
        raise ServingError(f"the ort accelerator runs on a CPU, and this instance is on {device}")
    if options.precision != "float32":
        raise ServingError(f"precision {options.precision} is not to be had with the ort accelerator")
    for side, specs in (("input", files.program.inputs), ("output", files.program.outputs)):
        for spec in specs:
            if spec.lod_level:
                raise ServingError(f"the ort accelerator has no LoD, and the {side} {spec.name} is made of sequences")
            if spec.dtype in _UNSUPPORTED_TYPES:
                raise ServingError(f"the ort accelerator has no {spec.dtype}, the type of the {side} {spec.name}")


def _with_declared_rank(array: Array, spec: Spec) -> Array:
    """paddle2onnx makes some scalars arrays of one value."""
    return array.reshape(()) if spec.shape == () and array.size == 1 else array
