"""PIR's operations, one after another, as the operators of a legacy block."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError, some
from zoo.deployment.legacy.block import Constant, LegacyBlock
from zoo.deployment.legacy.pir import ABSENT, Operation, Result
from zoo.deployment.legacy.table import RULES, Rule, Setting

_SOURCES = ("data", "feed", "parameter")
_KEEP_THE_NUMBERS = ("assign", "reshape", "flatten", "squeeze", "unsqueeze")
_CONVOLUTIONS = ("conv2d", "depthwise_conv2d", "conv3d")


class UntranslatableError(ZooError):
    def __init__(self, what: str) -> None:
        super().__init__(
            f"this PIR program cannot be written as a legacy one, because of {what}: "
            "export the model with FLAGS_enable_pir_api=0"
        )


class Translation:
    """Fills `program`. A value is a legacy variable, a Constant, or a list of those."""

    def __init__(self, operations: Sequence[Operation], parameters: Mapping[str, Array], program: Any) -> None:
        fetches = sorted((each for each in operations if each.kind == "fetch"), key=lambda each: each.attributes["col"])
        sources = [each.attributes["name"] for each in operations if each.kind in _SOURCES]
        self._parameters = parameters
        self._output_names = {each.operands[0]: each.attributes["name"] for each in fetches}
        self._values: dict[int, Any] = {ABSENT: None}
        self.block = LegacyBlock(program, {*sources, *(each.attributes["name"] for each in fetches)} - {*parameters})
        self.inputs: list[Any] = []

        steps = [each for each in operations if each.kind != "fetch"]
        if unknown := sorted({each.kind for each in steps if not self._translator(each)}):
            raise UntranslatableError(f"its operator{'s' * (len(unknown) > 1)} {some(unknown)}")
        for step in steps:
            self._translate(step)
        self.outputs = [self._output(each) for each in fetches]

    def _translator(self, operation: Operation) -> Callable[[Operation, list[Any]], list[Any]] | None:
        """What takes an operation and its operands, and gives its results."""
        special: dict[str, Callable[[Operation, list[Any]], list[Any]]] = {
            **dict.fromkeys(_SOURCES, self._source),
            **dict.fromkeys(("full", "full_int_array", "assign_value"), _literal),
            **dict.fromkeys(_KEEP_THE_NUMBERS, self._reshaping),
            "builtin.combine": lambda _, operands: [operands],
            "builtin.split": lambda _, operands: list(operands[0]),
            "builtin.slice": lambda operation, operands: [operands[0][operation.attributes["index"]]],
            "shape64": self._shape64,
            "add": self._add,
        }
        return special.get(_kind(operation), self._by_rule if _kind(operation) in RULES else None)

    def _translate(self, operation: Operation) -> None:
        translator = self._translator(operation)
        assert translator
        results = translator(operation, [self._values[number] for number in operation.operands])
        self._values |= {result.number: value for result, value in zip(operation.results, results, strict=False)}
        if operation.kind.endswith("_") and _kind(operation) != "batch_norm":  # it overwrites its first operand
            self._values[operation.operands[0]] = results[0]

    def _source(self, operation: Operation, _: list[Any]) -> list[Any]:
        name = operation.attributes["name"]
        if name in self._parameters:
            return [Constant(self._parameters[name].reshape(operation.results[0].shape), name)]
        if operation.kind == "parameter":
            raise UntranslatableError(f"its parameter {name}, which is not stored")
        self.inputs.append(self.block.variable(name, operation.results[0]))
        return [self.inputs[-1]]

    def _reshaping(self, operation: Operation, operands: list[Any]) -> list[Any]:
        source, shape = operands[0], operation.results[0].shape
        if shape.count(-1) <= 1 and 0 not in shape:
            if isinstance(source, Constant) and all(isinstance(each, Constant) for each in operands):
                return [replace(source, array=source.array.reshape(shape))]
            if _kind(operation) == "reshape":  # the declared shape says it all, however the program computes it
                operands = [source, Constant(np.array(shape, np.int64))]
        return self._by_rule(operation, operands)

    def _shape64(self, operation: Operation, operands: list[Any]) -> list[Any]:
        narrow = replace(operation.results[0], number=ABSENT, dtype="int32")
        shape = self._by_rule(replace(operation, kind="shape", results=(narrow,)), operands)
        return self._by_rule(replace(operation, kind="cast", attributes={"dtype": "int64"}), shape)

    def _add(self, operation: Operation, operands: list[Any]) -> list[Any]:
        """A convolution's bias becomes a vector along the channels, which is the form that Paddle fuses."""
        source, bias = operands
        maker = getattr(source, "op", None)
        if isinstance(bias, Constant) and maker and maker.type in _CONVOLUTIONS:
            rank = len(source.shape)
            axis = 1 if maker.attr("data_format").startswith("NC") else rank - 1
            if bias.array.shape == tuple(source.shape[axis] if each == axis else 1 for each in range(rank)):
                operation = replace(operation, attributes={"axis": axis})
                operands = [source, replace(bias, array=bias.array.ravel())]
        return self._by_rule(operation, operands)

    def _by_rule(self, operation: Operation, operands: list[Any]) -> list[Any]:
        rule = RULES[_kind(operation)]
        inputs, attributes = self._arguments(rule, operation, operands)
        declared = [*operation.results, *[Result(ABSENT)] * len(rule.results)]
        outputs = {slot: self._result(rule, result) for slot, result in zip(rule.results, declared, strict=False)}
        if rule.kind == "batch_norm":
            outputs |= {"MeanOut": inputs["Mean"], "VarianceOut": inputs["Variance"]}
        elif rule.kind == "cast":
            attributes["in_dtype"] = int(inputs["X"].dtype)
        elif rule.kind == "strided_slice":  # -1 marks computed bounds; Paddle crashes without the flags
            attributes["infer_flags"] = [-1 if len(inputs) > 1 else 1] * len(attributes["axes"])
        elif rule.kind.startswith("reduce_"):
            attributes["reduce_all"] = np.size(attributes["dim"]) in (0, len(inputs["X"].shape))
        self.block.append(rule.kind, inputs, outputs, attributes)
        # The legacy operators know less than PIR of a shape that depends on another tensor.
        first, made = operation.results[0], outputs[rule.results[0]]
        for result, variable in zip(first.items, made, strict=True) if first.items else [(first, made)]:
            variable.desc.set_shape(result.shape)
        return list(outputs.values())

    def _arguments(self, rule: Rule, operation: Operation, operands: list[Any]) -> tuple[dict[str, Any], ...]:
        """The legacy operator's inputs and attributes."""
        if any(operand is not None for operand in operands[len(rule.operands) :]):
            raise UntranslatableError(f"its operator {operation.kind} with {len(operands)} operands")
        inputs = {}
        attributes = {rule.renamed.get(name, name): value for name, value in operation.attributes.items()}
        for place, operand in zip(rule.operands, operands, strict=False):
            items = operand if isinstance(operand, list) else [operand]
            if operand is None:
                continue
            if not isinstance(place, Setting):
                inputs[place] = self.block.tensor(operand)
            elif all(isinstance(item, Constant) for item in items):
                attributes[place.attribute] = [number for item in items for number in item.array.ravel().tolist()]
            elif slot := place.list_slot if isinstance(operand, list) else place.tensor_slot:
                inputs[slot] = self.block.tensor(operand)
                if isinstance(operand, list):
                    attributes[place.attribute] = [-1] * len(operand)
            else:
                raise UntranslatableError(f"its operator {operation.kind} with a computed {place.attribute}")
        return inputs, attributes

    def _result(self, rule: Rule, result: Result) -> Any:
        if result.items:
            return [self._result(rule, item) for item in result.items]
        name = self._output_names.get(result.number) or self.block.new_name(f"{rule.kind}.tmp")
        return self.block.variable(name, result)

    def _output(self, fetch: Operation) -> Any:
        name, variable = fetch.attributes["name"], self.block.tensor(self._values[fetch.operands[0]])
        if variable.name == name:
            return variable
        copy = self.block.variable(name, fetch.results[0])
        self.block.append("assign", {"X": variable}, {"Out": copy}, {})
        return copy


def _kind(operation: Operation) -> str:
    """Without the mark of an operator that works in place."""
    return operation.kind.removesuffix("_")


def _literal(operation: Operation, _: list[Any]) -> list[Any]:
    result, attributes = operation.results[0], operation.attributes
    numbers = np.array(attributes.get("values", attributes.get("value"))).astype(result.dtype)
    return [Constant(np.full(result.shape, numbers) if numbers.ndim == 0 else numbers.reshape(result.shape))]
