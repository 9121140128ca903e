"""The Triton backend named "paddle". Triton's Python stub imports this file."""

import json
from pathlib import Path
from typing import Any

import triton_python_backend_utils as triton

from serving.devices import CPU, find_device
from serving.predictor import Predictor


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        self.inputs = [tensor["name"] for tensor in config["input"]]
        self.outputs = [tensor["name"] for tensor in config["output"]]
        on_gpu = args["model_instance_kind"] == "GPU"
        device = find_device(f"gpu:{args['model_instance_device_id']}") if on_gpu else CPU
        self.predictor = Predictor(Path(triton.get_model_dir()), device)

    def execute(self, requests: list[Any]) -> list[Any]:
        responses = []
        for request in requests:
            arrays = self.predictor([triton.get_input_tensor_by_name(request, n).as_numpy() for n in self.inputs])
            tensors = [triton.Tensor(name, array) for name, array in zip(self.outputs, arrays, strict=True)]
            responses.append(triton.InferenceResponse(tensors))
        return responses
