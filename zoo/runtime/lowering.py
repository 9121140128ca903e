"""A model in a precision below float32, as a session runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from checkpoints.weights import Weights
from serving.devices import Device


@dataclass(frozen=True)
class Lowering:
    precision: str
    write: Callable[[Weights, Device, Path], list[str]]
    """Writes its program into a new folder and returns notes on it, or refuses the device."""
