"""What a Triton model configuration asks of the predictor, in the official backend's keys and in ours."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from serving.errors import ServingError

Config = Mapping[str, Any]
"""A model configuration as Triton's JSON has it."""
Shapes = dict[str, list[int]]

PRECISIONS = ("float32", "bfloat16", "float16", "int8")
_SWITCH = {"1": True, "true": True, "on": True, "0": False, "false": False, "off": False}
_SHAPES = ("min_shape", "max_shape", "opt_shape")


@dataclass(frozen=True)
class TensorRT:
    precision: str = "trt_fp32"
    min_graph_size: int = 5
    workspace_size: int = 1 << 30
    max_batch_size: int = 1
    enable_tensorrt_oss: bool = False
    is_dynamic: bool = False
    disenable_trt_tune: bool = False
    min_shape: Shapes = field(default_factory=dict)
    max_shape: Shapes = field(default_factory=dict)
    opt_shape: Shapes = field(default_factory=dict)


@dataclass(frozen=True)
class Options:
    device: str | None = None
    threads: int | None = None
    onednn: bool | None = None
    """None: on, unless the model only runs without it."""
    translate: bool = False
    """Have Paddle 3 run a legacy program through PIR, as PaddleX does, and as a new export of it would run."""
    capacity: int = 10
    ort: bool = False
    precision: str = "float32"
    tensorrt: TensorRT | None = None


def read_options(config: Config) -> tuple[Options, list[str]]:
    """The options, and a warning for each key that has no effect."""
    accelerators = config.get("optimization", {}).get("execution_accelerators", {})
    values: dict[str, Any] = {}
    warnings = []
    for accelerator in accelerators.get("cpu_execution_accelerator", []):
        name = accelerator.get("name", "")
        if name not in ("mkldnn", "ort", ""):
            raise ServingError(f"unknown CPU accelerator {name!r}: there are mkldnn and ort")
        values = {"threads": 1} | values | {"mkldnn": {"onednn": True}, "ort": {"ort": True}, "": {}}[name]
        for key, text in accelerator.get("parameters", {}).items():
            if key in ("cpu_threads", "capacity"):
                values[key.removeprefix("cpu_")] = _integer(key, text, least=int(key == "cpu_threads"))
            else:
                warnings.append(f"the CPU accelerator's parameter {key} has no effect")
    for key, entry in config.get("parameters", {}).items():
        text = entry.get("string_value", "").strip().lower()
        if key == "threads":
            values[key] = _integer(key, text)
        elif key == "onednn":
            values[key] = _switch(key, text)
        elif key == "precision":
            values[key] = _choice(key, text, PRECISIONS)
        elif key == "device":
            values[key] = text
        elif key not in ("EXECUTION_ENV_PATH", "FORCE_CPU_ONLY_INPUT_TENSORS"):  # Triton's own
            warnings.append(f"the parameter {key} has no effect")
    return Options(**values, tensorrt=_tensorrt(accelerators.get("gpu_execution_accelerator", []))), warnings


def _tensorrt(accelerators: list[Config]) -> TensorRT | None:
    values: dict[str, Any] = {}
    for accelerator in accelerators:
        name, parameters = accelerator.get("name", ""), accelerator.get("parameters", {})
        if name in _SHAPES:
            values[name] = {
                key: [_integer(f"{name} of {key}", n) for n in text.split()] for key, text in parameters.items()
            }
            continue
        if name != "tensorrt":
            raise ServingError(f"unknown GPU accelerator {name!r}: there are tensorrt, {', '.join(_SHAPES)}")
        for key, text in parameters.items():
            if key == "precision":
                values[key] = _choice(key, text, ("trt_fp32", "trt_fp16", "trt_int8"))
            elif key in ("min_graph_size", "workspace_size", "max_batch_size"):
                values[key] = _integer(key, text)
            elif key in ("enable_tensorrt_oss", "is_dynamic", "disenable_trt_tune"):
                values[key] = _switch(key, text)
            else:
                raise ServingError(f"unknown tensorrt parameter {key!r}")
    found = TensorRT(**values)
    if not found.min_shape.keys() == found.max_shape.keys() == found.opt_shape.keys():
        raise ServingError("min_shape, max_shape and opt_shape must name the same inputs")
    return found if accelerators else None


def _integer(key: str, text: str, least: int = 1) -> int:
    if not text.strip().isdecimal() or len(text) > 18 or int(text) < least:
        raise ServingError(f"{key} must be a whole number of at least {least}, not {text!r}")
    return int(text)


def _choice(key: str, text: str, choices: tuple[str, ...]) -> str:
    if text.strip().lower() not in choices:
        raise ServingError(f"{key} must be one of {', '.join(choices)}, not {text!r}")
    return text.strip().lower()


def _switch(key: str, text: str) -> bool:
    return _SWITCH[_choice(key, text, tuple(_SWITCH))]
