"""A plain Triton Python model: encoded files in, a card's prepared input out. It needs DALI, and no Paddle."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from checkpoints.recipe import Recipe
from serving.backend import error_response
from zoo.data.loaders import open_loader
from zoo.data.media import Limits
from zoo.deployment.ensemble import FILE, RECIPE, RECIPE_FORMAT, SERVED_LIMITS
from zoo.runtime.program import INPUT


class TritonPythonModel:
    def initialize(self, args: dict[str, str]) -> None:
        config = json.loads(args["model_config"])
        stored = json.loads(Path(triton.get_model_dir(), RECIPE).read_bytes())
        if stored["format_version"] > RECIPE_FORMAT:
            raise triton.TritonModelException(f"{RECIPE} is from a newer release of paddle-zoo")
        given = {key: entry["string_value"] for key, entry in config["parameters"].items()}
        limits = Limits(**{key: int(given.get(f"max_{key}", n)) for key, n in asdict(SERVED_LIMITS).items()})
        recipe, threads = Recipe.model_validate(stored["recipe"]), int(given.get("threads", 1))
        self.load = open_loader("dali", recipe, config["max_batch_size"], threads, limits=limits)

    def execute(self, requests: list[Any]) -> list[Any]:
        cancelled = [request.is_cancelled() for request in requests]
        files = [
            [] if dropped else list(triton.get_input_tensor_by_name(request, FILE).as_numpy()[:, 0])
            for request, dropped in zip(requests, cancelled, strict=True)
        ]
        loaded = self.load([file for own in files for file in own])
        responses, place, row = [], 0, 0
        for own, dropped in zip(files, cancelled, strict=True):
            faults = {n: loaded.failures[place + n] for n in range(len(own)) if place + n in loaded.failures}
            if dropped:
                responses.append(error_response("the request was cancelled", "CANCELLED"))
            elif faults:
                reasons = (f"file {n}: {reason}" if len(own) > 1 else reason for n, reason in faults.items())
                responses.append(error_response("; ".join(reasons), "INVALID_ARG"))
            else:
                rows = np.ascontiguousarray(loaded.inputs[row : row + len(own)])
                responses.append(triton.InferenceResponse([triton.Tensor(INPUT, rows)]))
            place, row = place + len(own), row + len(own) - len(faults)
        return responses
