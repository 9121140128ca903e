"""The first node at which a ported layer leaves its PyTorch program."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from checkpoints.checkpoint import Array
from zoo.core.agreement import largest_difference, largest_magnitude
from zoo.porting.backends import Nope, TorchToPaddle
from zoo.porting.tensors import to_array
from zoo.porting.translate import stored_tensors, variable
from zoo.porting.translation import Translation


def first_differing_node(port: TorchToPaddle, inputs: Sequence[Array]) -> str | None:
    """The first that is off by a thousandth of its range, or failing that by a hundred-thousandth."""
    paddle_variables = _paddle_variables(port, inputs)
    differences = {}
    for node, expected in _torch_tensors(port.program, inputs).items():
        actual = paddle_variables.get(variable(node))
        if actual is not None and hasattr(actual, "numpy"):
            differences[node] = _relative_difference(actual.numpy(), to_array(expected))

    for limit in (1e-3, 1e-5):
        for node, difference in differences.items():
            if difference > limit:
                return _describe(node, port.translation)
    return None


def _paddle_variables(port: TorchToPaddle, inputs: Sequence[Array]) -> dict[str, Any]:
    """The generated `forward` names a variable after each node, so its locals are the trace."""
    variables: dict[str, Any] = {}

    def watch(frame: Any, event: str, argument: Any) -> None:
        if event == "return" and frame.f_code is type(port.layer).forward.__code__:
            variables.update(frame.f_locals)

    sys.setprofile(watch)
    try:
        Nope(port.device)(port.layer)(*inputs)
    finally:
        sys.setprofile(None)
    return variables


def _torch_tensors(program: Any, inputs: Sequence[Array]) -> dict[Any, Any]:
    """Each node's tensor, in the order of the graph. Empty ones are left out."""
    interpreter = torch.fx.Interpreter(program.graph_module, garbage_collect_values=False)
    with torch.no_grad():
        interpreter.run(*_graph_arguments(program, inputs))
    return {node: value for node, value in interpreter.env.items() if isinstance(value, torch.Tensor) and value.numel()}


def _graph_arguments(program: Any, inputs: Sequence[Array]) -> list[Any]:
    """An exported graph takes its weights and its constants as arguments, beside its inputs."""
    stored = stored_tensors(program)
    remaining = iter(inputs)
    placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
    arguments = []
    for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True):
        if spec.target:
            arguments.append(stored[spec.target])
        elif isinstance(node.meta["val"], torch.Tensor):
            arguments.append(torch.tensor(next(remaining)))
        else:
            arguments.append(node.meta["val"])
    return arguments


def _relative_difference(actual: Array, expected: Array) -> float:
    actual = _finite(actual)
    expected = _finite(expected)
    return largest_difference(actual, expected) / max(largest_magnitude(expected), 1e-12)


def _finite(array: Array) -> Array:
    """A mask's infinities, and the huge numbers that stand for them, become one value."""
    finite: Array = np.nan_to_num(array.astype(np.float64)).clip(-1e30, 1e30)
    return finite


def _describe(node: Any, translation: Translation) -> str:
    """The variable, its operator and its module, as in: relu_1 (aten.relu.default in stem.2)."""
    name = variable(node)
    # A getitem only picks one of an operator's several results.
    operator = node.args[0].target if node.name.startswith("getitem") else node.target
    module = next((line.module for line in translation.lines if line.name == name), "")
    return f"{name} ({operator} in {module})" if module else f"{name} ({operator})"
