"""What the graph of a torch.export program takes, and what kind of tensors it makes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from checkpoints.checkpoint import Array
from zoo.porting.tensors import tensors_in, to_tensor


def stored_tensors(program: Any) -> dict[str, Any]:
    """A program's parameters, buffers and constants."""
    return {**program.state_dict, **program.constants}


def placeholder_examples(program: Any) -> list[Any]:
    """For each argument, a stand-in with its shape and type, or the constant that the export has fixed."""
    return [node.meta["val"] for node in program.graph.nodes if node.op == "placeholder"]


def graph_arguments(program: Any, inputs: Sequence[Array]) -> list[Any]:
    """An exported graph takes its weights and its constants as arguments, beside its inputs."""
    stored = stored_tensors(program)
    remaining = iter(inputs)
    arguments = []
    for spec, example in zip(program.graph_signature.input_specs, placeholder_examples(program), strict=True):
        if spec.target:
            arguments.append(stored[spec.target])
        elif isinstance(example, torch.Tensor):
            arguments.append(to_tensor(next(remaining), like=example))
        else:
            arguments.append(example)
    return arguments


def may_select_nothing(program: Any) -> bool:
    """Whether the length of some tensor depends on values, as behind a mask, and so may be 0."""
    tensors = tensors_in([node.meta.get("val") for node in program.graph.nodes])
    return any(free_unbacked_symbols(tuple(tensor.shape)) for tensor in tensors)
