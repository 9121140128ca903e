"""Ported GraphNet samples, written as GraphNet keeps its Paddle ones, and the lists of them."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from checkpoints.atomic import write_text
from checkpoints.checkpoint import Array
from zoo.porting.generate import forward_source, header_source
from zoo.porting.samples import PADDLE_SAMPLES, SampleResult
from zoo.porting.translation import Line, Translation

SAMPLE_LISTS = (f"{PADDLE_SAMPLES}_list_full.txt", f"{PADDLE_SAMPLES}_list.txt")
_WEIGHT_OR_WORD = re.compile(r'w\["(?P<weight>[^"]*)"\]|(?<![\w."])\w+')
_MOST_LISTED_VALUES = 1024


def write_paddle_sample(translation: Translation, inputs: list[Array], name: str, folder: Path) -> None:
    """As in GraphNet's paddle_samples: the weights are arguments, parameter_N, and the inputs data_N."""
    weight_names = {weight: f"parameter_{number}" for number, weight in enumerate(translation.weights)}
    input_names = {spec.name: f"data_{number}" for number, spec in enumerate(translation.inputs)}
    source = _model_source(translation, weight_names, input_names)
    write_text(folder / "model.py", source)
    write_text(folder / "graph_hash.txt", hashlib.sha256(source.encode()).hexdigest())
    write_text(folder / "weight_meta.py", _meta_source(weight_names, translation.weights.values()))
    write_text(folder / "input_meta.py", _meta_source(input_names, inputs))
    about = {"framework": "paddle", "model_name": name, "num_devices_required": 1, "num_nodes_required": 1}
    write_text(folder / "graph_net.json", json.dumps(about, indent=4))


def write_sample_lists(results: Sequence[SampleResult], out: Path) -> None:
    """GraphNet's two lists: of every sample that was converted, and of those that passed."""
    converted = [result for result in results if result.converted]
    passed = [result for result in results if result.status == "passed"]
    for name, listed in zip(SAMPLE_LISTS, (converted, passed), strict=True):
        _write_list(out / name, listed)


def _write_list(file: Path, results: Sequence[SampleResult]) -> None:
    write_text(file, "".join(f"{PADDLE_SAMPLES}/{result.name}\n" for result in results))


def _model_source(translation: Translation, weight_names: Mapping[str, str], input_names: Mapping[str, str]) -> str:
    def new_name(match: re.Match[str]) -> str:
        if match["weight"]:
            return weight_names[match["weight"]]
        return input_names.get(match[0], match[0])

    def renamed(source: str) -> str:
        return _WEIGHT_OR_WORD.sub(new_name, source)

    lines = [Line(line.name, renamed(line.source), module="") for line in translation.lines]
    outputs = [renamed(output) for output in translation.outputs]
    parameters = [*weight_names.values(), *input_names.values()]
    forward = forward_source(replace(translation, lines=lines, outputs=outputs), parameters)
    return f"{header_source(forward)}\n\nclass GraphModule(paddle.nn.Layer):\n{forward}"


def _meta_source(new_names: Mapping[str, str], arrays: Iterable[Array]) -> str:
    """A class for each array, which says what it is like."""
    classes = [
        _meta_class(name, original_name, array)
        for (original_name, name), array in zip(new_names.items(), arrays, strict=True)
    ]
    return "\n\n".join(classes)


def _meta_class(name: str, original_name: str, array: Array) -> str:
    fields = [
        f"name = {name!r}",
        f"original_name = {original_name!r}",
        f"shape = {list(array.shape)}",
        f"dtype = {array.dtype.name!r}",
    ]
    if array.size:
        values = array.astype(np.float64)
        figures = {"min_val": values.min(), "max_val": values.max(), "mean": values.mean(), "std": values.std()}
        fields += [f'{key} = float("{value:.6g}")' for key, value in figures.items()]
    is_listed = array.dtype.kind in "biu" and array.size <= _MOST_LISTED_VALUES
    data = array.ravel().tolist() if is_listed else None
    fields.append(f"data = {data}")
    return f"class Program_weight_tensor_{name}:\n" + "".join(f"    {text}\n" for text in fields)
