"""A model after translation: lines of Paddle source, and the weights that they use. It needs no PyTorch."""

from dataclasses import dataclass, field

from checkpoints.checkpoint import Array, Spec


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
