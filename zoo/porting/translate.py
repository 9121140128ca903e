"""From a torch.export program to lines of Paddle source, through the operator table."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

from checkpoints.checkpoint import Array, Spec
from checkpoints.errors import ZooError
from checkpoints.formats.blobs import BFLOAT16
from zoo.porting.table import OPERATORS
from zoo.porting.values import Unsupported, Value, number

_ON_SIZES = {operator.add: "+", operator.sub: "-", operator.mul: "*", operator.floordiv: "//"}
_RESERVED = ("F", "paddle", "self", "size", "where", "w", "float")


@dataclass(frozen=True)
class Line:
    name: str
    """The variable, which is named after its node."""
    source: str
    module: str
    """The PyTorch module that it came from."""


@dataclass(frozen=True)
class Translation:
    inputs: list[Spec]
    weights: dict[str, Array] = field(repr=False)
    trainable: set[str]
    lines: list[Line]
    outputs: list[str]


def to_array(tensor: Any) -> Array:
    tensor = tensor.detach().cpu().contiguous()
    array: Array = (
        tensor.view(torch.uint16).numpy().view(BFLOAT16) if tensor.dtype == torch.bfloat16 else tensor.numpy()
    )
    return array


def variable(node: Any) -> str:
    name = str(node.name)
    return name.strip("_") + "_" if name in _RESERVED or name.startswith("__") else name


def translate(program: Any, names: Mapping[str, str] | None = None) -> Translation:
    """`program` must be functional: without in-place operators. `names` renames its weights."""
    specs = {spec.arg.name: spec for spec in program.graph_signature.input_specs}
    stored = {**program.state_dict, **program.constants}
    values: dict[Any, Any] = {}
    inputs, weights, trainable, lines, unsupported = [], {}, set(), [], dict[str, int]()
    for node in program.graph.nodes:
        example = node.meta.get("val")
        if node.op == "placeholder" and (target := specs[node.name].target):
            key = (names or {}).get(target, target)
            values[node], weights[key] = (
                _described(f"w[{key!r}]".replace("'", '"', 2 * ('"' not in key)), example),
                to_array(stored[target]),
            )
            trainable |= {key} if specs[node.name].kind.name == "PARAMETER" else set()
        elif node.op == "placeholder":
            values[node] = _described(variable(node), example) if isinstance(example, torch.Tensor) else example
            if isinstance(example, torch.Tensor):
                shape = tuple(-1 if isinstance(side, str) else side for side in values[node].shape)
                inputs.append(Spec(variable(node), shape, values[node].dtype))
        elif node.op == "call_function" and node.users:  # one without users is an assertion about shapes
            values[node] = _described(variable(node), example)
            try:
                lines.append(Line(variable(node), _expression(node, values), _module(node)))
            except Unsupported as lack:
                name = f"{getattr(node.target, 'overloadpacket', node.target)} {lack}".strip()
                unsupported[name] = unsupported.get(name, 0) + 1
        elif node.op == "get_attr":
            values[node] = None  # a subgraph, whose user is unsupported
    kinds = [spec.kind.name for spec in program.graph_signature.output_specs]
    unsupported |= {
        f"a change of {spec.target} in forward": 1
        for spec in program.graph_signature.output_specs
        if spec.kind.name == "BUFFER_MUTATION"
    }
    if unsupported:
        raise ZooError(f"unsupported: {', '.join(f'{name} ({count}x)' for name, count in sorted(unsupported.items()))}")
    results = [
        values[node]
        for node, kind in zip(list(program.graph.nodes)[-1].args[0], kinds, strict=True)
        if kind == "USER_OUTPUT" and isinstance(node, torch.fx.Node)
    ]
    outputs = [str(value) for value in results if value.dtype]
    return Translation(inputs, weights, trainable, _needed(lines, outputs), outputs)


def _described(source: str, example: Any) -> Value:
    if not isinstance(example, torch.Tensor):
        return Value(source)
    shape = tuple(
        side if isinstance(side, int) else int(text) if (text := str(side)).isdecimal() else text
        for side in example.shape
    )
    return Value(source, shape, str(example.dtype).removeprefix("torch."))


def _expression(node: Any, values: Mapping[Any, Any]) -> str:
    def resolve(argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return list(map(resolve, argument))
        return values[argument] if isinstance(argument, torch.fx.Node) else number(argument)

    arguments = resolve(node.args)
    if node.target is operator.getitem:
        return f"{arguments[0]}[{arguments[1]}]"
    if node.target in _ON_SIZES:
        return f"{arguments[0]} {_ON_SIZES[node.target]} {arguments[1]}"
    namespace, _, name = str(getattr(node.target, "overloadpacket", "")).partition(".")
    if namespace != "aten" or name not in OPERATORS:
        raise Unsupported
    arguments += [
        resolve(node.kwargs.get(a.name, a.default_value)) for a in node.target._schema.arguments[len(arguments) :]
    ]
    try:
        return OPERATORS[name](values[node], *arguments)
    except (TypeError, AttributeError):
        raise Unsupported(f"in its form {node.target._overloadname}") from None


def _module(node: Any) -> str:
    paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
    return re.sub(r"[^\w.]", "_", paths[-1]) if paths else ""


def _needed(lines: list[Line], outputs: list[str]) -> list[Line]:
    """Without the lines that nothing uses, which are mostly sizes that became -1."""
    used, kept = set(outputs), []
    for line in reversed(lines):
        if line.name in used:
            kept.append(line)
            used.update(re.findall(r"\w+", line.source))
    return kept[::-1]
