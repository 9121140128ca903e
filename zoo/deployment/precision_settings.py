"""How a config.pbtxt says its precision, and which programs fit one."""

from typing import Any

from checkpoints.card import Card
from serving.devices import CPU, Device, parse_device
from serving.programs import ProgramFiles
from serving.scores import INPUT
from zoo.deployment.precisions import TENSORRT

Config = dict[str, Any]
_ON_CPU, _ON_GPU = "cpu_execution_accelerator", "gpu_execution_accelerator"


def precision_in(config: Config) -> str:
    """Any TensorRT engine counts as TENSORRT, since all need the same program."""
    return TENSORRT if _accelerators(config, _ON_GPU) else _parameter(config, "precision") or "float32"


def device_in(config: Config) -> Device | None:
    """None where Triton chooses."""
    group = (config.get("instance_group") or [{}])[0]
    if group.get("kind") == "KIND_GPU":
        return Device("gpu", int((group.get("gpus") or [0])[0]))
    if named := _parameter(config, "device"):
        return parse_device(named)
    return CPU if group.get("kind") == "KIND_CPU" else None


def turns_onednn_off(config: Config) -> bool:
    return _parameter(config, "onednn") in ("0", "false", "off")


def fits(files: ProgramFiles, precision: str) -> bool:
    """Under int8 a float program would pass for a quantised one, and TensorRT takes no PIR program."""
    if precision == TENSORRT:
        return files.program.kind == "legacy"
    return precision != "int8" or is_quantised(files)


def is_quantised(files: ProgramFiles) -> bool:
    """Paddle's own quantisers add operators. Ours only marks the layers with an attribute."""
    has_operators = any("quantize" in operator for operator in files.program.operators)
    return has_operators or b"quantization_type" in files.path.read_bytes()


def with_precision(config: Config, precision: str, card: Card, usual_batch_size: int | None = None) -> Config:
    """Without the accelerators that cannot go with `precision`, and with all else as it was."""
    named = "float32" if precision == TENSORRT else precision
    config = config | {"parameters": config.get("parameters", {}) | {"precision": {"string_value": named}}}
    if precision != "float32":
        on_cpu = [each for each in _accelerators(config, _ON_CPU) if each.get("name") != "ort"]
        config = _with_accelerators(config, _ON_CPU, on_cpu)
    on_gpu = _tensorrt(card, config["max_batch_size"], usual_batch_size) if precision == TENSORRT else []
    return _with_accelerators(config, _ON_GPU, on_gpu)


def with_ort(config: Config) -> Config:
    return _with_accelerators(config, _ON_CPU, [{"name": "ort"}])


def _tensorrt(card: Card, max_batch_size: int, usual_batch_size: int | None) -> list[Config]:
    def shape(name: str, batch_size: int) -> Config:
        return {"name": name, "parameters": {INPUT: " ".join(map(str, (batch_size, *card.recipe.shape)))}}

    engine = {"name": "tensorrt", "parameters": {"precision": "trt_fp16", "max_batch_size": str(max_batch_size)}}
    usual = usual_batch_size or max_batch_size
    return [engine, shape("min_shape", 1), shape("opt_shape", usual), shape("max_shape", max_batch_size)]


def _parameter(config: Config, key: str) -> str:
    return str(config.get("parameters", {}).get(key, {}).get("string_value", "")).strip().lower()


def _accelerators(config: Config, kind: str) -> list[Config]:
    return list(config.get("optimization", {}).get("execution_accelerators", {}).get(kind, []))


def _with_accelerators(config: Config, kind: str, accelerators: list[Config]) -> Config:
    optimization = config.get("optimization", {})
    kinds = _with_entry(optimization.get("execution_accelerators", {}), kind, accelerators)
    return _with_entry(config, "optimization", _with_entry(optimization, "execution_accelerators", kinds))


def _with_entry(message: Config, key: str, value: object) -> Config:
    """An empty value leaves the key out."""
    return message | {key: value} if value else {name: each for name, each in message.items() if name != key}
