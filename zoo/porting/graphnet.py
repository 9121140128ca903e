"""Reading one of GraphNet's PyTorch samples: a model.py, and meta files that say what its arguments are like."""

import importlib.util
import inspect
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from zoo.porting.drawing import META_FILES

# A weight's argument spells its path, as in L_self_modules_conv_parameters_weight_.
_PATH_PART = re.compile(r"_(?:modules|parameters|buffers)_")
_CUDA_DEVICE = re.compile(r"""(["'])cuda(:\d+)?\1(, *index=\d+)?""")
# An older PyTorch wrote out a vmap in calls that torch.export cannot follow.
_RAW_VMAP = re.compile(r"torch\._C\._functorch\.(_(?:add|remove)_batch_dim|_vmap_(?:in|de)crement_nesting)")
_READ_BACK = re.compile(r"\b(\w+)\.item\(\)")
_LARGEST_DRAWN = 100


class _WithWeights(torch.nn.Module):  # type: ignore[misc]
    """A sample takes its weights as arguments. This holds them, and leaves the real inputs."""

    def __init__(self, graph: Any, arguments: Mapping[str, Any], settings: Collection[str]) -> None:
        super().__init__()
        self.graph_forward = graph.forward
        self.argument_names = list(arguments)
        self.input_names: list[str] = []
        self.constants: dict[str, Any] = {}
        for name, value in arguments.items():
            if name in settings:
                self.constants[name] = value
            elif not _PATH_PART.search(name):
                self.input_names.append(name)
            elif "_parameters_" in name and value.is_floating_point():
                self.register_parameter(name, torch.nn.Parameter(value))
            else:
                self.register_buffer(name, value)

    def forward(self, *inputs: Any) -> Any:
        given = self.constants | dict(zip(self.input_names, inputs, strict=True))
        arguments = [given[name] if name in given else getattr(self, name) for name in self.argument_names]
        return self.graph_forward(*arguments)


def read_sample(folder: Path) -> tuple[Any, tuple[Any, ...], dict[str, str]]:
    """The module, its inputs, and each weight's original path. The sample's code is run."""
    model_file = folder / "model.py"
    source = _CUDA_DEVICE.sub('"cpu"', model_file.read_text(encoding="utf-8-sig"))
    if importlib.util.find_spec("torch._functorch.predispatch"):  # which an older PyTorch lacks
        source = _RAW_VMAP.sub(r"torch._functorch.predispatch.\1", source)
    metas = _read_metas(folder)
    defined = _execute(source, model_file)
    if "GraphModule" not in defined:
        raise ZooError(f"{model_file} defines no GraphModule")
    graph = defined["GraphModule"]()

    random = np.random.default_rng(0)
    read_back = {name.lower() for name in _READ_BACK.findall(source)}
    arguments = {}
    settings = set()  # such as a norm's epsilon, which the sample takes as a tensor
    for name, parameter in inspect.signature(graph.forward).parameters.items():
        if name not in metas:
            raise ZooError(f"{folder} describes no argument {name} in weight_meta.py or input_meta.py")
        tensor = _tensor(metas[name], random)
        is_size = parameter.annotation is torch.SymInt
        arguments[name] = int(tensor) if is_size else tensor
        if is_size or (tensor.ndim == 0 and name.lower() in read_back):
            settings.add(name)

    module = _WithWeights(graph, arguments, settings).eval()
    inputs = tuple(arguments[name] for name in module.input_names)
    return module, inputs, _weight_paths(module)


def _read_metas(folder: Path) -> dict[str, Any]:
    """The class that describes each argument, by the argument's name."""
    metas = {}
    for file in (folder / name for name in META_FILES):
        if not file.exists():
            continue
        for class_name, meta in _execute(file.read_bytes(), file).items():
            if class_name.startswith("Program_weight_tensor_meta_"):
                metas[meta.name] = meta
    return metas


def _execute(source: str | bytes, file: Path) -> dict[str, Any]:
    namespace: dict[str, Any] = {"inf": np.inf, "nan": np.nan}
    exec(compile(source, file, "exec", dont_inherit=True), namespace)
    return namespace


def _tensor(meta: Any, random: np.random.Generator) -> Any:
    """The values that `meta` lists, or else random ones like those that it describes."""
    data = getattr(meta, "data", None)
    if data is None:
        values = _draw(meta, random)
    elif np.size(data) > 1:
        values = np.reshape(data, meta.shape)
    else:
        values = np.full(meta.shape, np.ravel(data)[0])
    dtype = getattr(torch, str(meta.dtype).removeprefix("torch."))
    return torch.tensor(values).to(dtype)


def _draw(meta: Any, random: np.random.Generator) -> Array:
    if "bool" in str(meta.dtype):
        return np.asarray(random.random(meta.shape) > 0.5)
    mean = meta.mean or 0
    deviation = 0.2 * (meta.std or 0)
    values = np.nan_to_num(mean + deviation * random.standard_normal(meta.shape))

    low = getattr(meta, "min_val", None)
    high = getattr(meta, "max_val", None)
    low = -_LARGEST_DRAWN if low is None else max(low, -_LARGEST_DRAWN)
    high = _LARGEST_DRAWN if high is None else min(high, _LARGEST_DRAWN)
    values = np.clip(values, low, high)
    if "running_var" in meta.name:  # a variance must be positive
        values = np.maximum(np.abs(values), 1e-3)
    return np.asarray(values)


def _weight_paths(module: Any) -> dict[str, str]:
    """Such as conv.weight, by argument name. None at all if two weights would get the same."""
    paths = {}
    for name in module.state_dict():
        _root, *parts = _PATH_PART.split(name.removesuffix("_"))
        paths[name] = ".".join(parts)
    are_distinct = len(set(paths.values())) == len(paths)
    return paths if are_distinct else {}
