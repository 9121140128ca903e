"""A model after translation: lines of Paddle source, and the weights that they use. It needs no PyTorch."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from checkpoints.checkpoint import Array, Spec
from checkpoints.errors import ZooError


class UnsupportedError(ZooError):
    """A program has operators, or uses of them, that have no translation."""

    def __init__(self, counts: Mapping[str, int]) -> None:
        listed = ", ".join(f"{name} ({count}x)" for name, count in sorted(counts.items()))
        super().__init__(f"unsupported: {listed}")
        self.names = sorted(counts)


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
    """The lines refer to each as w["name"]."""
    trainable: set[str]
    """The weights that are parameters, as against buffers and constants."""
    lines: list[Line]
    outputs: list[str]
    """The source of each value that `forward` returns."""


@cache
def helper_sources() -> dict[str, str]:
    """The source of each function in helpers.py, by its name. Lines may call them."""
    text = Path(__file__).with_name("helpers.py").read_text()
    functions = [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)]
    return {function.name: str(ast.get_source_segment(text, function)) for function in functions}
