"""What a sample is held to, and whether anything can be judged by it."""

import inspect
import site
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from checkpoints.card import load_card
from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from serving.devices import Device, core_count
from zoo.models.loading import load
from zoo.porting.backends import Nope
from zoo.porting.judging import Example, judge
from zoo.porting.liveliness import LEAST_DEVIATION, LEAST_RESPONSE, are_finite
from zoo.porting.sources import PortSource
from zoo.runtime.engines import Engine
from zoo.runtime.known_answer import noise
from zoo.runtime.workers import PACKAGES

_LEVEL_OF_A_REPEAT = -4


@dataclass(frozen=True)
class Reference:
    """What a sample is held to: PyTorch, or for one of the zoo's own cards Paddle's eager mode."""

    model: Any
    run: Engine
    inputs: list[Array]
    rescaled: str = ""
    response: float | None = None
    """Both as in an Original."""


def load_reference(source: PortSource, device: Device) -> Reference:
    if source.kind == "card":
        model = load(source.location, device=str(device))
        eager = Nope(device)(model)
        return Reference(model, run=eager, inputs=[noise(load_card(source.location), seed=0, count=2)])

    # PyTorch is optional, and a card does without it.
    import torch

    from zoo.porting.originals import load_original

    torch.set_num_threads(core_count())
    original = load_original(source)
    return Reference(original, original, original.inputs, original.rescaled, original.response)


def example_of(reference: Reference) -> Example:
    """Outputs that nothing can be judged by are refused."""
    outputs = reference.run(*reference.inputs)
    if not outputs:
        raise ZooError("the model returns no tensors")
    if any(array.dtype.kind == "c" for array in outputs):
        raise ZooError("the model returns complex numbers, which cannot be served: return torch.view_as_real of them")
    if not are_finite(outputs):
        raise ZooError("the reference's outputs are not finite")
    example = Example(reference.inputs, outputs)
    if judge(reference.run, [example], _LEVEL_OF_A_REPEAT).status != "passed":
        raise ZooError("the reference gives other outputs each time: it draws random numbers, or keeps a state")
    return example


def why_too_small(deviation: float | None, response: float | None) -> str:
    """Why a wrong port would pass too. Empty if it would not."""
    if deviation is not None and deviation < LEAST_DEVIATION:
        return f"the reference's deviation is {deviation:.1g}: any tolerance would pass it"
    if response is not None and response < LEAST_RESPONSE:
        return f"the reference's first layer moves its outputs by only {response:.1g}: a mistake there would pass"
    return ""


def users_modules() -> list[str]:
    """The files of all modules in this process that are neither installed nor the zoo's."""
    installed = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    modules = [module for name, module in sys.modules.copy().items() if name.partition(".")[0] not in PACKAGES]
    files = [inspect.getattr_static(module, "__file__", None) for module in modules]
    return [
        file for file in files if isinstance(file, str) and Path(file).is_absolute() and not file.startswith(installed)
    ]
