"""Triton's metrics, from inside a Python model: counters of its own, and the length of its queue."""

import ctypes
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import triton_python_backend_utils as triton

from serving.queues import PARAMETER, Shedding, queue_limit

_WAITING = ("nv_inference_pending_request_count", "Instantaneous number of pending requests awaiting execution")


def shared_metric(name: str, description: str, kind: str, labels: Mapping[str, str]) -> Any:
    """The series of that name and those labels, made if it is new. None if Triton was built without metrics.

    It is never freed. Triton would delete the series under all else that uses it: other instances, the model that
    a reload puts in this one's place, and Triton itself.
    """
    try:
        family = triton.MetricFamily(name, description, getattr(triton.MetricFamily, kind))
        metric = family.Metric(dict(labels))
    except triton.TritonModelException:
        return None
    for kept in (family, metric):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))
    return metric


def model_labels(args: Mapping[str, str]) -> dict[str, str]:
    """`args` are those of a model's `initialize`."""
    return {"model": args["model_name"], "version": args["model_version"]}


class Queue:
    """The requests that wait for any instance of a model, as Triton counts them."""

    def __init__(self, args: Mapping[str, str]) -> None:
        config = json.loads(args["model_config"])
        limit = queue_limit(config, Path(triton.get_model_dir()).parent)
        self._shedding = Shedding(limit or 0)
        tags = {f"_{key}": value for key, value in config.get("metric_tags", {}).items()}
        self._waiting = shared_metric(*_WAITING, "GAUGE", model_labels(args) | tags) if limit else None
        if limit and self._waiting is None:
            triton.Logger.log_warn(
                f"paddle backend, {args['model_name']}: its queue has no limit, since {PARAMETER} needs a Triton "
                "built with metrics; max_queue_size does not"
            )

    def overload(self, in_hand: int) -> str | None:
        """Why the requests in hand must be refused, if they must."""
        if self._waiting is None or not self._shedding.refuses(in_hand, int(self._waiting.value())):
            return None
        return f"Exceeds maximum queue size: more than {self._shedding.limit} requests are waiting"
