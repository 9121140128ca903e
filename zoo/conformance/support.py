"""How far a card works on a device."""

from dataclasses import dataclass
from typing import Literal, NewType

StepName = Literal["load", "known answer", "accuracy", "export", "serve", "training step"]
STEPS: tuple[StepName, ...] = ("load", "known answer", "accuracy", "export", "serve", "training step")

StepStatus = Literal["passed", "wrong", "failed", "crashed", "not tested"]
Figure = NewType("Figure", str)
"""A top-1 accuracy in percent with its number of samples, such as "76.50 (n=1000)"."""


@dataclass(frozen=True)
class Support:
    card: str
    megabytes: float
    """The size of the weights in float32, in MiB."""
    states: dict[StepName, StepStatus | Figure]
    """Each step's: passed, wrong, failed, crashed or "not tested". An accuracy that was measured has its figure."""
    reasons: dict[StepName, str]
    """Why a step failed, crashed or could not be tried."""
