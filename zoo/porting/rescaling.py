"""Weights for a GraphNet sample on which its outputs can be judged.

A sample has only each tensor's mean and deviation. Weights drawn from those often let the activations die out, so that
any translation would pass, or grow until rounding alone fails it. The choice is made on PyTorch's outputs alone.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from checkpoints.checkpoint import Array
from zoo.core.agreement import largest_difference
from zoo.porting.liveliness import LEAST_DEVIATION, LEAST_RESPONSE, are_finite, deviation_of
from zoo.porting.tensors import tensors_in, to_array

aten = torch.ops.aten

_MOST_DEVIATION = 10
"""Beyond it, a few steps of float32 rounding are as large as the absolute tolerance of t = -4."""
_ACTIVATION_SIZE = 0.5
_SHIFT_SIZE = 0.05
_LAYERS = {aten.convolution, aten.addmm, aten.mm, aten.bmm, aten.baddbmm, aten.embedding}


@dataclass(frozen=True)
class Trial:
    """How a sample's outputs behave on its weights."""

    deviation: float | None
    """None without floating-point outputs, and NaN if any is not finite."""
    response: float | None
    """How far they move when the first layer's weights are reversed and change sign. None without a layer."""

    @property
    def fault(self) -> str:
        """Why they cannot be judged. Empty if they can."""
        if self.deviation is None:
            return ""
        if math.isnan(self.deviation):
            return "its outputs were not finite"
        if not LEAST_DEVIATION <= self.deviation <= _MOST_DEVIATION:
            return f"its outputs had a deviation of {self.deviation:.1g}"
        if self.response is not None and self.response < LEAST_RESPONSE:
            return f"its first layer moved its outputs by only {self.response:.1g}"
        return ""


def try_weights(module: Any, inputs: Sequence[Any]) -> Trial:
    outputs = _run(module, inputs)
    if not are_finite(outputs):
        return Trial(math.nan, None)
    # A sample lists its arguments in the order of their first use.
    layers = [weight for name, weight in module.named_parameters() if "weight" in name and _is_matrix(weight)]
    if not layers:
        return Trial(deviation_of(outputs), None)
    drawn = layers[0].data
    layers[0].data = -drawn.flip(0)
    moved = _run(module, inputs)
    layers[0].data = drawn
    return Trial(deviation_of(outputs), float(np.max(list(map(largest_difference, outputs, moved)), initial=0)))


def rescale(module: Any, inputs: Sequence[Any]) -> None:
    """Draw the parameters and running statistics anew, then scale each layer until its output is of a usual size."""
    random = torch.Generator().manual_seed(0)
    statistics = [(name, tensor) for name, tensor in module.named_buffers() if "_running_" in name]
    for name, tensor in (*module.named_parameters(), *statistics):
        tensor.data.copy_(_drawn(name, tensor, random))
    if inputs and inputs[0].is_floating_point() and not inputs[0].any():  # some samples were recorded on a black image
        inputs[0].normal_(generator=random)
    with _ScalingLayers(list(module.parameters())):
        _run(module, inputs)


def _run(module: Any, inputs: Sequence[Any]) -> list[Array]:
    with torch.no_grad():
        returned = module(*(tensor.clone() for tensor in inputs))  # a sample may write to its input
    return [to_array(tensor.clone()) for tensor in tensors_in(returned)]


def _is_matrix(tensor: Any) -> bool:
    return bool(tensor.numel() > max(tensor.shape, default=1))


def _drawn(name: str, tensor: Any, random: Any) -> Any:
    """No two channels are alike, so that a translation which mixes them up shows."""
    if any(word in name for word in ("bias", "beta", "running_mean")):
        return _SHIFT_SIZE * torch.randn(tensor.shape, generator=random)
    if _is_matrix(tensor):
        return torch.randn(tensor.shape, generator=random) / math.sqrt(tensor[0].numel())
    return 0.5 + torch.rand(tensor.shape, generator=random)  # a factor, or a variance


class _ScalingLayers(TorchDispatchMode):  # type: ignore[misc]
    """Scales a layer's parameters at their first use, so that the next layer already meets the scaled output."""

    def __init__(self, parameters: Sequence[Any]) -> None:
        super().__init__()
        # By its memory, since an operator may get a parameter transposed or in part.
        self._waiting = {parameter.untyped_storage().data_ptr(): parameter for parameter in parameters}

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        if operator.overloadpacket not in _LAYERS:
            return result
        memories = [tensor.untyped_storage().data_ptr() for tensor in tensors_in(args)]
        parameters = [self._waiting.pop(memory) for memory in memories if memory in self._waiting]
        if not parameters:
            return result
        size = float(result.double().square().mean().sqrt())
        if not 0 < size < math.inf:
            return result
        for parameter in parameters:
            parameter.data.mul_(_ACTIVATION_SIZE / size)
        return result.mul_(_ACTIVATION_SIZE / size)
