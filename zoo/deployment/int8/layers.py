"""The layers of a legacy program that oneDNN can run in INT8, and the tensors that each then needs a range for."""

from collections import defaultdict
from dataclasses import astuple, dataclass
from typing import Any

_CONVOLUTIONS = ("conv2d", "depthwise_conv2d")
_PRODUCTS = ("mul", "matmul", "matmul_v2")
_TRANSPOSING = ("trans_x", "trans_y", "transpose_X", "transpose_Y")
_ACTIVATIONS = ("relu", "relu6", "leaky_relu", "hard_swish", "swish", "sigmoid", "tanh", "gelu")


@dataclass(frozen=True)
class Residual:
    """A sum that follows a convolution. oneDNN does both in one step, and in INT8 only if it has these ranges."""

    addend: str
    sum: str
    activated: str | None


@dataclass(frozen=True)
class Layer:
    place: int
    """Among the program's operators."""
    is_convolution: bool
    weights: str
    input: str
    output: str
    residual: Residual | None

    @property
    def tensors(self) -> tuple[str, ...]:
        """Those that need a range."""
        return (self.input, *filter(None, astuple(self.residual) if self.residual else ()))


def find_layers(block: Any) -> list[Layer]:
    """Convolutions and matrix products with stored weights, in order. Those inside a loop or a branch are left out."""
    readers: dict[str, list[Any]] = defaultdict(list)
    computed: set[str] = set()
    for operator in block.ops:
        for name in operator.input_arg_names:
            readers[name].append(operator)
        if operator.type == "feed" or computed.intersection(operator.input_arg_names):
            computed.update(name for name in operator.output_arg_names if not block.var(name).persistable)

    layers = []
    for place, operator in enumerate(block.ops):
        if not _has_int8_kernel(operator, block):
            continue
        is_convolution = operator.type in _CONVOLUTIONS
        source, weights = ("Input", "Filter") if is_convolution else ("X", "Y")
        output = _result(operator)
        residual = _residual_after(output, readers, computed) if is_convolution else None
        layers.append(
            Layer(place, is_convolution, operator.input(weights)[0], operator.input(source)[0], output, residual)
        )
    return [layer for layer in layers if layer.input in computed]


def _has_int8_kernel(operator: Any, block: Any) -> bool:
    if operator.type in _CONVOLUTIONS:
        return bool(block.var(operator.input("Filter")[0]).persistable) and operator.attr("data_format") != "NHWC"
    if operator.type in _PRODUCTS:
        weights = block.var(operator.input("Y")[0])
        is_transposed = any(operator.has_attr(name) and operator.attr(name) for name in _TRANSPOSING)
        return bool(weights.persistable) and len(weights.shape) == 2 and not is_transposed
    return False


def _residual_after(tensor: str, readers: dict[str, list[Any]], computed: set[str]) -> Residual | None:
    """Follows a convolution's output through its bias and its batch norm."""
    while len(readers[tensor]) == 1 and readers[tensor][0].type in ("batch_norm", "elementwise_add"):
        (operator,) = readers[tensor]
        others = [name for name in operator.input_arg_names if name != tensor and name in computed]
        tensor = _result(operator)
        if others:
            activated = (_result(reader) for reader in readers[tensor] if reader.type in _ACTIVATIONS)
            return Residual(others[0], tensor, next(activated, None))
    return None


def _result(operator: Any) -> str:
    slot = next(slot for slot in ("Output", "Out", "Y") if slot in operator.output_names)
    return str(operator.output(slot)[0])
