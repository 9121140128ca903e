"""Why a port's outputs are not PyTorch's: a node that is mistranslated, or only rounding.

The program runs once more in float64. Both frameworks' float32 is off from that by their rounding, so a node is
mistranslated where Paddle is many times as far from it as PyTorch is.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as tree

from checkpoints.checkpoint import Array
from zoo.core.agreement import largest_difference, largest_magnitude
from zoo.porting.backends import Nope, TorchToPaddle
from zoo.porting.graphs import graph_arguments
from zoo.porting.judging import Example
from zoo.porting.tensors import tensors_in, to_array
from zoo.porting.translate import variable
from zoo.porting.translation import Translation

_TIMES_PYTORCHS_ERROR = 30
"""Summing in another order gives a few times its error. Even GELU's approximation, a slight mistake, is beyond."""
_EXPORT_DIFFERS = "torch.export's program does not compute what the module does"
_NARROW_FLOATS = (torch.float16, torch.bfloat16, torch.float32)


@dataclass(frozen=True)
class Divergence:
    cause: str
    """The same for all samples that fail alike."""
    detail: str


@dataclass(frozen=True)
class _Errors:
    """How far a tensor is from the one in float64, beside how far the program's own float32 is."""

    judged: float
    pytorch: float
    last_digit: float
    """The rounding of its largest value, below which PyTorch's error is luck."""

    @property
    def stands_out(self) -> bool:
        return self.judged > _TIMES_PYTORCHS_ERROR * max(self.pytorch, self.last_digit)


def explain(port: TorchToPaddle, example: Example, outputs: Sequence[Array]) -> Divergence:
    """`outputs` are those that have failed on `example`. They may be the layer's, or a backend's."""
    arguments = graph_arguments(port.program, example.inputs)
    paddle_variables = _paddle_variables(port, example.inputs)
    plain = torch.fx.Interpreter(port.program.graph_module, garbage_collect_values=False)
    differing: list[Any] = []

    def compare(node: Any, exact: Any) -> None:
        actual = paddle_variables.get(variable(node))
        if differing or actual is None or not isinstance(exact, torch.Tensor):
            return
        if _errors(actual.numpy(), plain.env[node], exact).stands_out:
            differing.append(node)

    with torch.no_grad():
        # Before the model's outputs come the inputs that it has written to.
        expected = tensors_in(plain.run(*arguments))[-len(example.expected) :]
        exact = tensors_in(_InFloat64(port.program.graph_module, compare).run(*arguments))[-len(example.expected) :]
    if differing:
        node = differing[0]
        where = _describe(node, port.translation)
        if _is_tipped_by_rounding(node, plain, paddle_variables):
            return Divergence("rounding", f"rounding, and no mistranslation: it tips a choice at {where}")
        return Divergence(f"differs at {_operator_node(node).target}", f"the first node that differs is {where}")

    if any(_errors(*each).stands_out for each in zip(example.expected, expected, exact, strict=True)):
        return Divergence(_EXPORT_DIFFERS, f"{_EXPORT_DIFFERS}, as with nn.TransformerEncoder's enable_nested_tensor")

    errors = [_errors(*each) for each in zip(outputs, expected, exact, strict=True)]
    worst = max(errors, key=lambda each: each.judged)
    figures = f"against float64, Paddle's outputs are off by {worst.judged:.1g} and PyTorch's by {worst.pytorch:.1g}"
    if any(each.stands_out for each in errors):
        return Divergence("the layer is right, and its compiled form is not", f"the layer is right, but {figures}")
    return Divergence("rounding", f"rounding, and no mistranslation: {figures}")


class _InFloat64(torch.fx.Interpreter):  # type: ignore[misc]
    """Runs a graph with every float widened, and shows `watch` each node's value."""

    def __init__(self, graph_module: Any, watch: Callable[[Any, Any], None]) -> None:
        super().__init__(graph_module)
        self._watch = watch

    def run(self, *arguments: Any) -> Any:
        usual = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            return super().run(*map(_widened, arguments))
        finally:
            torch.set_default_dtype(usual)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        return super().call_function(target, *tree.tree_map(_widened, (args, dict(kwargs))))

    def run_node(self, node: Any) -> Any:
        value = super().run_node(node)
        self._watch(node, value)
        return value


def _widened(argument: Any) -> Any:
    """A tensor, or the name of a type."""
    if isinstance(argument, torch.Tensor) and argument.dtype in _NARROW_FLOATS:
        return argument.double()
    return torch.float64 if isinstance(argument, torch.dtype) and argument in _NARROW_FLOATS else argument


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


def _errors(judged: Array, of_pytorch: Any, in_float64: Any) -> _Errors:
    exact = _finite(to_array(in_float64))
    is_rounded = of_pytorch.is_floating_point() or of_pytorch.is_complex()
    epsilon = torch.finfo(of_pytorch.dtype).eps if is_rounded else 0
    return _Errors(
        judged=largest_difference(_finite(judged), exact),
        pytorch=largest_difference(_finite(to_array(of_pytorch)), exact),
        last_digit=epsilon * largest_magnitude(exact),
    )


def _finite(array: Array) -> Array:
    """A mask's infinities, and the huge numbers that stand for them, become one value. NaN becomes another."""
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag])
    finite: Array = np.nan_to_num(array.astype(np.float64).clip(-1e30, 1e30), nan=1e31)
    return finite


def _is_tipped_by_rounding(node: Any, plain: Any, paddle_variables: dict[str, Any]) -> bool:
    """Whether a node of indices or truths is just what PyTorch makes of Paddle's values before it."""
    operator = _operator_node(node)
    operands = tensors_in([plain.env[argument] for argument in operator.all_input_nodes])
    if plain.env[node].is_floating_point() or not any(operand.is_floating_point() for operand in operands):
        return False
    for argument in operator.all_input_nodes:
        if variable(argument) in paddle_variables and isinstance(plain.env[argument], torch.Tensor):
            plain.env[argument] = torch.tensor(paddle_variables[variable(argument)].numpy())
    plain.env[operator] = plain.run_node(operator)
    return np.array_equal(to_array(plain.run_node(node)), paddle_variables[variable(node)].numpy())


def _operator_node(node: Any) -> Any:
    """A getitem only picks one of an operator's several results."""
    return node.args[0] if node.name.startswith("getitem") else node


def _describe(node: Any, translation: Translation) -> str:
    """The variable, its operator and its module, as in: relu_1 (aten.relu.default in stem.2)."""
    name = variable(node)
    operator = _operator_node(node).target
    module = next((line.module for line in translation.lines if line.name == name), "")
    return f"{name} ({operator} in {module})" if module else f"{name} ({operator})"
