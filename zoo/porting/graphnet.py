"""GraphNet's sample folders: reading a PyTorch one, and writing its Paddle counterpart."""

import hashlib
import inspect
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from checkpoints.atomic import write_text
from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from zoo.porting.generate import forward_source
from zoo.porting.translate import Line, Translation

_PATH_PART = re.compile(r"_(?:modules|parameters|buffers)_")


class _Setting(float):
    """A scalar that the sample only calls .item() on, which torch.export refuses for a tensor."""

    def item(self) -> float:
        return float(self)


class _Bound(torch.nn.Module):  # type: ignore[misc]
    """A sample takes its weights as arguments. This holds them, and leaves the real inputs."""

    def __init__(self, graph: Any, arguments: Mapping[str, Any]) -> None:
        super().__init__()
        self.run, self.order = graph.forward, list(arguments)
        self.constants = {name: value for name, value in arguments.items() if not isinstance(value, torch.Tensor)}
        self.inputs = [name for name in arguments if name not in self.constants and not _PATH_PART.search(name)]
        for name, value in arguments.items():
            if name not in self.constants and name not in self.inputs:
                if "_parameters_" in name and value.is_floating_point():
                    self.register_parameter(name, torch.nn.Parameter(value))
                else:
                    self.register_buffer(name, value)

    def forward(self, *inputs: Any) -> Any:
        known = self.constants | dict(zip(self.inputs, inputs, strict=True))
        return self.run(*(known[name] if name in known else getattr(self, name) for name in self.order))


def read_sample(folder: Path) -> tuple[Any, tuple[Any, ...], dict[str, str]]:
    """The module, its inputs, and each weight's original path. The sample's code is run."""
    source = re.sub(
        r"""(["'])cuda(:\d+)?\1(, *index=\d+)?""", '"cpu"', (folder / "model.py").read_text(encoding="utf-8-sig")
    )
    metas: dict[str, Any] = {}
    for file in (path for name in ("weight_meta.py", "input_meta.py") if (path := folder / name).exists()):
        metas |= {
            meta.name: meta
            for name, meta in _run(file.read_bytes(), file).items()
            if name.startswith("Program_weight_tensor_meta_")
        }
    graph, random = _run(source, folder / "model.py")["GraphModule"](), np.random.default_rng(0)
    arguments: dict[str, Any] = {}
    for name, parameter in inspect.signature(graph.forward).parameters.items():
        if name not in metas:
            raise ZooError(f"{folder} describes no argument {name} in weight_meta.py or input_meta.py")
        arguments[name] = tensor = _draw(metas[name], random)
        if parameter.annotation is torch.SymInt:
            arguments[name] = int(tensor)
        elif tensor.ndim == 0 and f"{name}.item()".lower() in source.lower():
            arguments[name] = _Setting(tensor) if tensor.is_floating_point() else np.int64(tensor)
    bound = _Bound(graph, arguments).eval()
    names = {name: ".".join(_PATH_PART.split(name.removesuffix("_"))[1:]) for name in bound.state_dict()}
    return (
        bound,
        tuple(arguments[name] for name in bound.inputs),
        names if len(set(names.values())) == len(names) else {},
    )


def _run(source: str | bytes, file: Path) -> dict[str, Any]:
    names: dict[str, Any] = {"inf": np.inf, "nan": np.nan}
    exec(compile(source, file, "exec", dont_inherit=True), names)
    return names


def _draw(meta: Any, random: np.random.Generator) -> Any:
    if (data := getattr(meta, "data", None)) is not None:
        values = np.reshape(data, meta.shape) if np.size(data) > 1 else np.full(meta.shape, np.ravel(data)[0])
    else:
        values = (meta.mean or 0) + 0.2 * (meta.std or 0) * random.standard_normal(meta.shape)
        low, high = getattr(meta, "min_val", None), getattr(meta, "max_val", None)
        values = np.clip(
            np.nan_to_num(values), -100 if low is None else max(low, -100), 100 if high is None else min(high, 100)
        )
        values = np.maximum(np.abs(values), 1e-3) if "running_var" in meta.name else values
    return torch.tensor(np.asarray(values)).to(getattr(torch, str(meta.dtype).removeprefix("torch.")))


def write_paddle_sample(translation: Translation, inputs: list[Array], name: str, folder: Path) -> None:
    """As in GraphNet's paddle_samples: the weights are arguments, parameter_N, and the inputs data_N."""
    weights = {key: f"parameter_{number}" for number, key in enumerate(translation.weights)}
    data = {spec.name: f"data_{number}" for number, spec in enumerate(translation.inputs)}

    def renamed(source: str) -> str:
        return re.sub(
            r'w\["([^"]*)"\]|(?<![\w."])\w+', lambda m: weights[m[1]] if m[1] else data.get(m[0], m[0]), source
        )

    lines = [Line(line.name, renamed(line.source), "") for line in translation.lines]
    flat = Translation([], {}, set(), lines, list(map(renamed, translation.outputs)))
    header, forward = forward_source(flat, [*weights.values(), *data.values()])
    write_text(folder / "model.py", source := f"{header}\n\nclass GraphModule(paddle.nn.Layer):\n{forward}")
    write_text(folder / "graph_hash.txt", hashlib.sha256(source.encode()).hexdigest())
    for file, names, arrays in (
        ("weight_meta.py", weights, translation.weights.values()),
        ("input_meta.py", data, inputs),
    ):
        write_text(
            folder / file,
            "\n\n".join(_meta(new, old, array) for (old, new), array in zip(names.items(), arrays, strict=True)),
        )
    about = {"framework": "paddle", "model_name": name, "num_devices_required": 1, "num_nodes_required": 1}
    write_text(folder / "graph_net.json", json.dumps(about, indent=4))


def _meta(name: str, original: str, array: Array) -> str:
    fields = [
        f"name = {name!r}",
        f"original_name = {original!r}",
        f"shape = {list(array.shape)}",
        f"dtype = {array.dtype.name!r}",
    ]
    if array.size:
        values = array.astype(np.float64)
        figures = {"min_val": values.min(), "max_val": values.max(), "mean": values.mean(), "std": values.std()}
        fields += [f'{key} = float("{value:.6g}")' for key, value in figures.items()]
    fields.append(f"data = {array.ravel().tolist() if array.dtype.kind in 'biu' and array.size <= 1024 else None}")
    return f"class Program_weight_tensor_{name}:\n" + "".join(f"    {text}\n" for text in fields)
