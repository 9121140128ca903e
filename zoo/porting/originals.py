"""A source as a PyTorch model with example inputs, and its torch.export program. This runs the source's code."""

import importlib
import runpy
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch.utils import _pytree as tree

from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from zoo.porting.graphnet import read_sample
from zoo.porting.preprocessors import run_preprocessor
from zoo.porting.sources import PortSource
from zoo.porting.tensors import to_array, to_tensor

_TRIAL_SIZES = ((640, 480), (480, 640))


@dataclass
class Original:
    """A PyTorch module and an example call of it. Called itself, it takes arrays and gives arrays."""

    module: Any
    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    """Other names for its weights."""
    program: Any = None
    """Its torch.export program, once there is one."""

    @property
    def inputs(self) -> list[Array]:
        return [to_array(tensor) for tensor in _tensors_in((self.arguments, self.keywords))]

    def named_outputs(self, inputs: Sequence[Array]) -> dict[str, Array]:
        """Run the module with `inputs` in place of the example's tensors."""
        remaining = iter(inputs)
        # On copies, since a model may write to its input.
        arguments, keywords = tree.tree_map_only(
            torch.Tensor, lambda example: to_tensor(next(remaining), like=example), (self.arguments, self.keywords)
        )
        with torch.no_grad():
            returned = self.module(*arguments, **keywords)
        arrays = [to_array(tensor) for tensor in _tensors_in(returned)]
        return dict(zip(_output_names(returned, len(arrays)), arrays, strict=True))

    def __call__(self, *inputs: Array) -> list[Array]:
        return list(self.named_outputs(inputs).values())

    def exported(self) -> Any:
        """Functional, and with the first dimension open wherever the model allows it."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if self.program is None:
                self.program = self._export()
            return self.program.run_decompositions({})

    def _export(self) -> Any:
        shapes = self._open_batch_shapes()
        with suppress(Exception):  # whatever it was, the export with fixed shapes says it more plainly
            return torch.export.export(self.module, self.arguments, self.keywords, dynamic_shapes=shapes)
        return torch.export.export(self.module, self.arguments, self.keywords)

    def _open_batch_shapes(self) -> Any:
        """The first input's length is taken for the batch size. torch.export cannot leave a size of 1 open."""
        shapes = torch.export.ShapesCollection()
        tensors = [tensor for tensor in _tensors_in((self.arguments, self.keywords)) if tensor.ndim]
        for tensor in tensors:
            if len(tensor) > 1 and len(tensor) == len(tensors[0]):
                shapes[tensor] = {0: torch.export.Dim.AUTO}
        return shapes


def _tensors_in(nested: Any) -> list[Any]:
    return [leaf for leaf in tree.tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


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
        module, inputs, names = read_sample(Path(source.location))
        return Original(module, inputs, names=names)
    if source.kind == "program":
        program = torch.export.load(source.location)
        arguments, keywords = program.example_inputs
        return Original(program.module(), arguments, keywords, program=program)
    if source.kind == "hub":
        return _from_hub(source.location)
    return from_factory(_call_factory(source.location))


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


def _from_hub(name: str) -> Original:
    """An image classifier with its head, and any other model without. A repository's own code is never run."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    config.use_cache = False
    saved_as = config.architectures[0] if config.architectures else ""
    model_class = getattr(transformers, saved_as) if saved_as.endswith("Classification") else transformers.AutoModel
    module = model_class.from_pretrained(name, config=config, dtype=torch.float32).eval()

    torch.manual_seed(0)
    if module.main_input_name == "input_ids":
        return Original(module, keywords=_example_text(config))
    if module.main_input_name == "pixel_values":
        return Original(module, keywords=_example_images(name, config))
    raise ZooError(
        f"{name} takes {module.main_input_name}: write a module:function that returns it with example inputs"
    )


def _example_text(config: Any) -> dict[str, Any]:
    """Two sequences of 32 tokens. The second ends in padding, so that the mask matters."""
    mask = torch.ones(2, 32, dtype=torch.int64)
    mask[1, 20:] = 0
    return {"input_ids": torch.randint(config.vocab_size, (2, 32)), "attention_mask": mask}


def _example_images(name: str, config: Any) -> dict[str, Any]:
    """Two images of the size that the model's preprocessor gives, or failing that of its configuration's."""
    configured = getattr(config, "image_size", 224)
    size = _preprocessed_size(name) or configured
    height, width = (size, size) if isinstance(size, int) else size
    return {"pixel_values": torch.randn(2, getattr(config, "num_channels", 3), height, width)}


def _preprocessed_size(name: str) -> tuple[int, ...] | None:
    """None without a preprocessor, or if the size depends on the picture."""
    preprocessed = run_preprocessor(name, [Image.new("RGB", size) for size in _TRIAL_SIZES])
    if preprocessed is None:
        return None
    wide, tall = (each.shape[-2:] for each in preprocessed.inputs)
    return wide if wide == tall else None
