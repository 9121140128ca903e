"""A source as a PyTorch model with example inputs, and its torch.export program. This runs the source's code."""

import importlib
import runpy
import sys
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.utils import _pytree as tree

from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from serving.errors import summary
from zoo.porting.batch_sizes import Batch, why_fixed
from zoo.porting.graphnet import read_sample
from zoo.porting.hub import load_from_hub
from zoo.porting.lowering import lower
from zoo.porting.readbacks import Readbacks, Site, find_readbacks, is_the_models, specialising
from zoo.porting.rescaling import rescale, try_weights
from zoo.porting.sources import PortSource
from zoo.porting.tensors import tensors_in, to_array, to_tensor


@dataclass
class Original:
    """A PyTorch module and an example call of it. Called itself, it takes arrays and gives arrays."""

    module: Any
    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    """Other names for its weights."""
    program: Any = None
    """Its torch.export program, if it came as one."""
    rescaled: str = ""
    """Why its drawn weights were rescaled, if they were."""
    response: float | None = None
    """For drawn weights, how far its first layer moves its outputs."""
    specialised: int = 0
    """Once it is exported, how many of the values that it reads into Python are the example's."""
    why_fixed: str = ""
    """Once it is exported, why an example of several rows has fixed the batch size, if it has."""

    @property
    def inputs(self) -> list[Array]:
        return [to_array(tensor) for tensor in tensors_in((self.arguments, self.keywords))]

    def named_outputs(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """Run the module with `inputs` in place of the example's tensors."""
        returned = self._call(inputs)
        arrays = [to_array(tensor) for tensor in tensors_in(returned)]
        return dict(zip(_output_names(returned, len(arrays)), arrays, strict=True))

    def __call__(self, *inputs: Array) -> list[Array]:
        return list(self.named_outputs(inputs).values())

    def _call(self, inputs: Sequence[Array], show_inputs: Callable[[Any], None] = lambda tensors: None) -> Any:
        remaining = iter(inputs)
        # On copies, since a model may write to its input.
        arguments, keywords = tree.tree_map_only(
            torch.Tensor, lambda example: to_tensor(next(remaining), like=example), (self.arguments, self.keywords)
        )
        show_inputs((arguments, keywords))
        with torch.no_grad():
            return self.module(*arguments, **keywords)

    def exported(self) -> Any:
        """Lowered for the operator table, and with the first dimension open wherever both allow it."""
        if self.program is not None:
            return lower(self.program)
        readbacks = find_readbacks(partial(self._call, self.inputs))
        batch = Batch(self, self.inputs)
        if batch.places:
            try:
                exported = self._export(readbacks, batch.places)
                program = lower(exported)
                self.why_fixed = why_fixed(exported, program, batch)
            except Exception:  # if the fault is another, the export with fixed shapes says it more plainly
                self.why_fixed = "it cannot be exported with an open one"
            if not self.why_fixed:
                return program
        return lower(self._export(readbacks, open_inputs=[]))

    def _export(self, readbacks: Readbacks, open_inputs: list[int]) -> Any:
        # On copies, since an export that fails leaves its open sizes marked on the tensors.
        arguments, keywords = tree.tree_map_only(torch.Tensor, torch.clone, (self.arguments, self.keywords))
        shapes = torch.export.ShapesCollection()
        for place in open_inputs:
            shapes[tensors_in((arguments, keywords))[place]] = {0: torch.export.Dim.AUTO}
        with warnings.catch_warnings(), specialising(self.module, readbacks) as specialised:
            warnings.simplefilter("ignore")
            try:
                program = torch.export.export(self.module, arguments, keywords, dynamic_shapes=shapes)
            except GuardOnDataDependentSymNode:
                raise ZooError(_branches_on_inputs(readbacks.varying)) from None
            except Exception as error:  # the module has run, so the fault is in following it
                raise ZooError(
                    f"torch.export cannot follow the model{_models_line(error)}: {summary(error)}"
                ) from error
        self.specialised = len(specialised)
        return program


def _branches_on_inputs(reads: Sequence[Site]) -> str:
    where = f", first read at {Path(reads[0].file).name}:{reads[0].line}" if reads else ""
    return (
        f"a branch or a size is chosen by a value that may depend on its inputs{where}. The example's choice would be "
        "wrong for other inputs, so write it with torch.where or a mask"
    )


def _models_line(error: Exception) -> str:
    """Where the model's own code was when this was raised, if it had begun."""
    stack = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in stack if is_the_models(frame.filename) and Path(frame.filename).is_file()]
    return f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""


def _output_names(returned: Any, count: int) -> list[str]:
    """A dict's keys if each of the `count` tensors has one, and otherwise numbers."""
    if isinstance(returned, dict):
        keys = [key for key, value in returned.items() if isinstance(value, torch.Tensor)]
        if len(keys) == count:
            return keys
    return [f"output_{number}" for number in range(count)]


def load_original(source: PortSource) -> Original:
    torch.manual_seed(0)
    if source.kind == "graphnet":
        return _from_graphnet(Path(source.location))
    if source.kind == "program":
        return _from_program(Path(source.location))
    if source.kind == "hub":
        return from_factory(load_from_hub(source.location))
    return from_factory(_call_factory(source.location))


def _from_program(file: Path) -> Original:
    try:
        program = torch.export.load(file)
    except Exception as error:  # whatever its zip, pickle or JSON raised
        raise ZooError(
            f"{file.name} does not load as a program from torch.export.save. For weights alone, write a "
            f"file.py:function that builds the model and loads them. {summary(error)}"
        ) from None
    arguments, keywords = program.example_inputs
    return Original(program.module(), arguments, keywords, program=program)


def _from_graphnet(folder: Path) -> Original:
    module, inputs, names = read_sample(folder)
    drawn = try_weights(module, inputs)
    if not drawn.fault or not list(module.parameters()):
        return Original(module, inputs, names=names, response=drawn.response)
    rescale(module, inputs)
    return Original(module, inputs, names=names, rescaled=drawn.fault, response=try_weights(module, inputs).response)


def from_factory(made: Any) -> Original:
    """A module, which is then given two images of 224 pixels, or a module and its inputs as a tuple or a dict."""
    if isinstance(made, tuple) and len(made) == 2:
        module, inputs = made
    else:
        module = made
        inputs = torch.randn(2, 3, 224, 224)
    if not isinstance(module, torch.nn.Module):
        raise ZooError(
            f"a factory returns a torch.nn.Module, or one and its inputs; this returned {type(module).__name__}"
        )
    if isinstance(inputs, dict):
        return Original(module.eval(), keywords=inputs)
    if isinstance(inputs, tuple | list):
        return Original(module.eval(), tuple(inputs))
    return Original(module.eval(), (inputs,))


def _call_factory(location: str) -> Any:
    module, _, function = location.rpartition(":")
    if module.endswith(".py"):
        sys.path.append(str(Path(module).parent))
        namespace = runpy.run_path(module)
    else:
        sys.path.append(str(Path.cwd()))
        namespace = vars(importlib.import_module(module))
    if function not in namespace:
        raise ZooError(f"{module} has no function {function}")
    return namespace[function]()
