"""From a torch.export program to lines of Paddle source, through the operator table."""

import operator
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import torch

from checkpoints.checkpoint import Array, Spec
from zoo.porting.graphs import stored_tensors
from zoo.porting.table import OPERATORS
from zoo.porting.tensors import to_array
from zoo.porting.translation import Line, Translation, UnsupportedError, helper_sources
from zoo.porting.values import Unsupported, Value, number

# Python's own operators, on sizes and on other numbers that are only known at run time.
_ON_NUMBERS = {
    operator.add: "{} + {}",
    operator.sub: "{} - {}",
    operator.mul: "{} * {}",
    operator.truediv: "{} / {}",
    operator.floordiv: "{} // {}",
    operator.mod: "{} % {}",
    operator.pow: "({}) ** {}",
    operator.neg: "-{}",
    torch.sym_sum: "sum({})",
    torch.sym_float: 'paddle.full([], {}, "float64")',
}
_RESERVED = ("F", "paddle", "self", "w", "float", "sum")


def translate(program: Any, names: Mapping[str, str] | None = None) -> Translation:
    """`program` must be functional: without in-place operators. `names` renames its weights."""
    translator = _Translator(program, names or {})
    translator.refuse_unsupported()
    outputs = translator.outputs()
    lines = _needed(translator.lines, outputs)
    return Translation(translator.inputs, translator.weights, translator.trainable, lines, outputs)


def refused_operators(program: Any) -> set[Any]:
    """Those of the program's operators that the table lacks, or of which it refuses a use."""
    return {node.target for node in _Translator(program, {}).refused}


def operator_name(target: Any) -> str:
    """As the table has it, such as "add" for aten.add.Tensor. One that is not ATen's keeps its prefix."""
    return str(getattr(target, "overloadpacket", target)).removeprefix("aten.")


def variable(node: Any) -> str:
    """The name of a node's value in the generated source."""
    name = str(node.name)
    if name in _RESERVED or name in helper_sources() or name.startswith("__"):
        return name.strip("_") + "_"
    return name


class _Translator:
    """Gathers the parts of a Translation, node by node."""

    def __init__(self, program: Any, names: Mapping[str, str]) -> None:
        self._program = program
        self._names = names
        self._input_specs = {spec.arg.name: spec for spec in program.graph_signature.input_specs}
        self._stored = stored_tensors(program)
        self._values: dict[Any, Any] = {}
        """What stands for each node in the source."""
        self._live = _live_nodes(program.graph)
        self.refused: dict[Any, str] = {}
        """The nodes that have no translation, each with what it is about them."""
        self.inputs: list[Spec] = []
        self.weights: dict[str, Array] = {}
        self.trainable: set[str] = set()
        self.lines: list[Line] = []
        for node in program.graph.nodes:
            self._add(node)

    def _add(self, node: Any) -> None:
        if node.op == "placeholder" and self._input_specs[node.name].target:
            self._add_weight(node)
        elif node.op == "placeholder":
            self._add_input(node)
        elif node.op == "call_function" and node in self._live:
            self._add_operator(node)
        elif node.op == "get_attr":
            self._values[node] = None  # a subgraph, whose user is unsupported

    def _add_weight(self, node: Any) -> None:
        spec = self._input_specs[node.name]
        name = self._names.get(spec.target, spec.target)
        self._values[node] = _value(f"w[{_quoted(name)}]", node)
        self.weights[name] = to_array(self._stored[spec.target])
        if spec.kind.name == "PARAMETER":
            self.trainable.add(name)

    def _add_input(self, node: Any) -> None:
        example = node.meta.get("val")
        if not isinstance(example, torch.Tensor):
            self._values[node] = example  # the export has fixed it, so it is written out as a constant
            return
        value = _value(variable(node), node)
        self._values[node] = value
        shape = tuple(-1 if isinstance(side, str) else side for side in value.shape)
        self.inputs.append(Spec(variable(node), shape, _dtype(example)))

    def _add_operator(self, node: Any) -> None:
        self._values[node] = _value(variable(node), node)
        try:
            source = _expression(node, self._values)
        except Unsupported as which_use:
            self.refused[node] = f"{_users_operator(node)} {which_use}".strip()
        else:
            self.lines.append(Line(variable(node), source, _module(node)))

    def refuse_unsupported(self) -> None:
        """Name at once all that has no translation."""
        counts = Counter(self.refused.values())
        for spec in self._program.graph_signature.output_specs:
            if spec.kind.name == "BUFFER_MUTATION":
                counts[f"a change of {spec.target} in forward"] = 1
        if counts:
            raise UnsupportedError(counts)

    def outputs(self) -> list[str]:
        """The tensors that the model returns to its caller."""
        output_node = list(self._program.graph.nodes)[-1]
        returned = zip(output_node.args[0], self._program.graph_signature.output_specs, strict=True)
        values = [
            self._values[node]
            for node, spec in returned
            if spec.kind.name == "USER_OUTPUT" and isinstance(node, torch.fx.Node)
        ]
        return [str(value) for value in values if value.dtype]


def _live_nodes(graph: Any) -> set[Any]:
    """Those that an output depends on. The others are assertions, and what they assert."""
    live = set()
    for node in reversed(graph.nodes):
        if node.op == "output" or node in live:
            live.update(node.all_input_nodes)
    return live


def _users_operator(node: Any) -> str:
    """PyTorch's primitives mean nothing to a user, so for one of those it is the operator that it came from."""
    name = str(getattr(node.target, "overloadpacket", getattr(node.target, "__name__", node.target)))
    if name.startswith("prims.") and (origins := node.meta.get("from_node")):
        return str(origins[-1].target).rpartition(".")[0]
    return name


def _quoted(text: str) -> str:
    """A string literal, in double quotes unless the text holds some."""
    literal = repr(text)
    return literal if '"' in text else f'"{literal[1:-1]}"'


def _value(source: str, node: Any) -> Value:
    """`source`, with the shape and the type that the export noted for `node`."""
    example = node.meta.get("val")
    if not isinstance(example, torch.Tensor):
        return Value(source)
    return Value(source, tuple(map(_side, example.shape)), _dtype(example))


def _side(size: Any) -> int | str:
    """A dimension's length, or its symbol if it varies."""
    text = str(size)
    return int(text) if text.isdecimal() else text


def _dtype(tensor: Any) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _expression(node: Any, values: Mapping[Any, Any]) -> str:
    def resolve(argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return list(map(resolve, argument))
        return values[argument] if isinstance(argument, torch.fx.Node) else number(argument)

    arguments = resolve(node.args)
    if node.target is operator.getitem:
        return f"{arguments[0]}[{arguments[1]}]"
    if node.target in _ON_NUMBERS:
        return _ON_NUMBERS[node.target].format(*arguments)

    name = operator_name(node.target)
    if name not in OPERATORS or not hasattr(node.target, "_schema"):
        raise Unsupported
    remaining = node.target._schema.arguments[len(arguments) :]
    for parameter in remaining:
        arguments.append(resolve(node.kwargs.get(parameter.name, parameter.default_value)))
    try:
        return OPERATORS[name](values[node], *arguments)
    except (TypeError, AttributeError):
        raise Unsupported(f"in its form {node.target._overloadname}") from None


def _module(node: Any) -> str:
    """The path of the innermost PyTorch module that a node came from."""
    modules = node.meta.get("nn_module_stack") or {}
    paths = [path for path, _ in modules.values()]
    return re.sub(r"[^\w.]", "_", paths[-1]) if paths else ""


def _needed(lines: list[Line], outputs: list[str]) -> list[Line]:
    """Without the lines that nothing uses, which are mostly sizes that became -1."""
    used = set(outputs)
    kept = []
    for line in reversed(lines):
        if line.name in used:
            kept.append(line)
            used.update(re.findall(r"\w+", line.source))
    return kept[::-1]
