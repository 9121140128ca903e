"""The Triton backend named "paddle". Triton's Python stub imports this file; the work is in serving.model."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from checkpoints.formats.blobs import BFLOAT16
from serving.cpu import spin_briefly
from serving.metrics import Queue, model_labels, shared_metric
from serving.model import Model, Refusal
from serving.paddle_import import import_paddle
from serving.programs import find_program
from serving.signature import completion

_COUNTERS = {
    "paddle_predictor_calls_total": "Calls of the Paddle predictor",
    "paddle_predictor_rows_total": "Rows in all calls of the Paddle predictor",
    # Triton 2.51 counts every answered request of a Python backend as a success, errors included.
    "paddle_request_errors_total": "Requests that the Paddle backend refused, failed or dropped",
}


@contextmanager
def _plainly() -> Iterator[None]:
    try:
        yield
    except ZooError as error:
        raise triton.TritonModelException(str(error)) from None


def error_response(reason: str, code: str) -> Any:
    return triton.InferenceResponse(error=triton.TritonError(reason, getattr(triton.TritonError, code)))


class TritonPythonModel:
    @staticmethod
    def auto_complete_config(config: Any) -> Any:
        """Runs in a process of its own, and without Paddle."""
        given = config.as_dict()
        with _plainly():
            program = find_program(Path(triton.get_model_dir()), given.get("default_model_filename", "")).program
            added = completion(given, program)
        if "max_batch_size" in added:
            config.set_max_batch_size(added["max_batch_size"])
        if "dynamic_batching" in added:
            config.set_dynamic_batching()
        for tensor in added["input"]:
            _add_input(config, tensor)
        for tensor in added["output"]:
            config.add_output(tensor)
        return config

    def initialize(self, args: dict[str, str]) -> None:
        spin_briefly()
        gpu = int(args["model_instance_device_id"]) if args["model_instance_kind"] == "GPU" else None
        with _plainly():
            self.queue = Queue(args)
            self.model = Model(Path(triton.get_model_dir()), json.loads(args["model_config"]), gpu)
        self.name = args["model_name"]
        self._log_warnings()
        counters = (shared_metric(*entry, "COUNTER", model_labels(args)) for entry in _COUNTERS.items())
        self.counters = [counter for counter in counters if counter is not None]

    def execute(self, requests: list[Any]) -> list[Any]:
        if overload := self.queue.overload(len(requests)):
            self._count(errors=len(requests))
            return [error_response(overload, "UNAVAILABLE") for _ in requests]
        live = [number for number, request in enumerate(requests) if not request.is_cancelled()]
        inputs = [{tensor.name(): self._array(tensor) for tensor in requests[number].inputs()} for number in live]
        answers = dict(zip(live, self.model.answer(inputs), strict=True))
        self._count(errors=len(requests) - sum(isinstance(answer, dict) for answer in answers.values()))
        self._log_warnings()
        responses = []
        for number, request in enumerate(requests):
            answer = answers.get(number)
            if answer is None:
                responses.append(error_response("the request was cancelled", "CANCELLED"))
            elif isinstance(answer, Refusal):
                responses.append(error_response(answer.reason, "INVALID_ARG" if answer.invalid else "INTERNAL"))
            else:
                names = request.requested_output_names() or answer
                responses.append(triton.InferenceResponse([_tensor(name, answer[name]) for name in names]))
        return responses

    def finalize(self) -> None:
        del self.model

    def _count(self, errors: int) -> None:
        for counter, amount in zip(self.counters, (self.model.calls, self.model.rows, errors), strict=False):
            if amount:
                counter.increment(amount)
        self.model.reset_counts()

    def _log_warnings(self) -> None:
        while self.model.warnings:
            triton.Logger.log_warn(f"paddle backend, {self.name}: {self.model.warnings.pop(0)}")

    def _array(self, tensor: Any) -> Array:
        wide = not any(port.name == tensor.name() and port.spec.dtype == "bfloat16" for port in self.model.inputs)
        if wide and tensor.is_cpu():
            return np.asarray(tensor.as_numpy())
        array = np.asarray(import_paddle().utils.dlpack.from_dlpack(tensor.to_dlpack()).numpy())
        return array if wide else array.view(BFLOAT16)


def _add_input(config: Any, tensor: dict[str, Any]) -> None:
    """Triton's setter knows only some of an input's keys."""
    config.add_input({key: tensor[key] for key in ("name", "data_type", "dims")})
    for entry in config.as_dict()["input"]:
        if entry["name"] == tensor["name"]:
            entry |= tensor


def _tensor(name: str, array: Array) -> Any:
    if array.dtype != BFLOAT16:
        return triton.Tensor(name, np.ascontiguousarray(array))
    paddle = import_paddle()  # NumPy has no bfloat16 that Triton knows, so it crosses by DLPack
    tensor = paddle.Tensor(np.ascontiguousarray(array).view(np.uint16), paddle.CPUPlace())
    return triton.Tensor.from_dlpack(name, paddle.utils.dlpack.to_dlpack(tensor))
