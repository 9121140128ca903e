"""What a container holds, whatever its format and whichever network it belongs to."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]


@dataclass(frozen=True)
class Checkpoint:
    format: str
    tensors: Tensors
    parameter_names: dict[str, str] = field(default_factory=dict)
    """Key to Paddle parameter name, where the file records it."""
    set_aside: tuple[str, ...] = ()
    """What else the file holds, such as optimizer state."""
    named: bool = True
    """False for a bare tensor stream, whose keys are only positions."""
