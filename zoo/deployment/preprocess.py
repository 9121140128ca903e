"""A plain Triton Python model: encoded files in, a card's prepared input out. It needs DALI, and no Paddle.

Exported repositories import this module by name, so it stays where it is.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from checkpoints.errors import ZooError
from serving.backend import error_response
from serving.metrics import Queue
from serving.scores import INPUT
from zoo.data.loaders import open_loader
from zoo.data.media import Limits
from zoo.deployment.ensemble import FILE, SERVED_LIMITS
from zoo.deployment.interface import read_recipe


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        try:
            recipe = read_recipe(Path(triton.get_model_dir()))
            self.queue = Queue(args)
        except ZooError as error:
            raise triton.TritonModelException(str(error)) from None
        config = json.loads(args["model_config"])
        parameters = {key: entry["string_value"] for key, entry in config["parameters"].items()}
        limits = {name: int(parameters.get(f"max_{name}", usual)) for name, usual in asdict(SERVED_LIMITS).items()}
        threads = int(parameters.get("threads", 1))
        self.load = open_loader("dali", recipe, config["max_batch_size"], threads, limits=Limits(**limits))

    def execute(self, requests: list[Any]) -> list[Any]:
        """The files of all the requests load as one batch, and each request gets its own rows or faults."""
        if overload := self.queue.overload(len(requests)):
            return [error_response(overload, "UNAVAILABLE") for _ in requests]
        files_by_request = [None if request.is_cancelled() else _files_of(request) for request in requests]
        loaded = self.load([file for files in files_by_request for file in files or []])
        responses = []
        first_file = first_row = 0  # a file that failed has no row
        for files in files_by_request:
            if files is None:
                responses.append(error_response("the request was cancelled", "CANCELLED"))
                continue
            faults = {
                place - first_file: reason
                for place, reason in sorted(loaded.failures.items())
                if first_file <= place < first_file + len(files)
            }
            if faults:
                responses.append(_refusal(faults, len(files)))
            else:
                rows = np.ascontiguousarray(loaded.inputs[first_row : first_row + len(files)])
                responses.append(triton.InferenceResponse([triton.Tensor(INPUT, rows)]))
            first_file += len(files)
            first_row += len(files) - len(faults)
        return responses


def _files_of(request: Any) -> list[bytes]:
    return list(triton.get_input_tensor_by_name(request, FILE).as_numpy()[:, 0])


def _refusal(faults: dict[int, str], files: int) -> Any:
    reasons = (f"file {place}: {reason}" if files > 1 else reason for place, reason in faults.items())
    return error_response("; ".join(reasons), "INVALID_ARG")
