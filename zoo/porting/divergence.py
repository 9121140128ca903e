"""The first node at which a ported layer leaves its PyTorch program."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from checkpoints.checkpoint import Array
from zoo.porting.backends import Nope, TorchToPaddle
from zoo.porting.translate import to_array, variable


def first_differing_node(port: TorchToPaddle, inputs: Sequence[Array]) -> str | None:
    """The first that is off by a thousandth of its range, or failing that by a hundred-thousandth."""
    found, stored = _paddle_variables(port, inputs), {**port.program.state_dict, **port.program.constants}
    given, placeholders = iter(inputs), [node for node in port.program.graph.nodes if node.op == "placeholder"]
    arguments = [
        stored[spec.target]
        if spec.target
        else torch.tensor(next(given))
        if isinstance(node.meta["val"], torch.Tensor)
        else node.meta["val"]
        for spec, node in zip(port.program.graph_signature.input_specs, placeholders, strict=True)
    ]
    interpreter = torch.fx.Interpreter(port.program.graph_module, garbage_collect_values=False)
    with torch.no_grad():
        interpreter.run(*arguments)
    gaps = {}
    for node, value in interpreter.env.items():
        if (
            isinstance(value, torch.Tensor)
            and value.numel()
            and hasattr(ours := found.get(variable(node), ()), "numpy")
        ):
            expected, actual = (
                np.nan_to_num(array.astype(np.float64)).clip(-1e30, 1e30) for array in (to_array(value), ours.numpy())
            )
            same_shape = expected.shape == actual.shape
            gaps[node] = np.abs(actual - expected).max() / max(np.abs(expected).max(), 1e-12) if same_shape else np.inf
    node = next((node for limit in (1e-3, 1e-5) for node, gap in gaps.items() if gap > limit), None)
    if node is None:
        return None
    made_by = node.args[0].target if node.name.startswith("getitem") else node.target
    module = next((line.module for line in port.translation.lines if line.name == variable(node)), "")
    return f"{variable(node)} ({made_by}{f' in {module}' if module else ''})"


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
