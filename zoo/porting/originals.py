"""A source as a PyTorch model with example inputs, and its torch.export program. This runs the source's code."""

import importlib
import json
import runpy
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as tree

from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from zoo.porting.graphnet import read_sample
from zoo.porting.sources import Source
from zoo.porting.translate import to_array


@dataclass
class Original:
    module: Any
    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    """Other names for its weights."""
    program: Any = None

    @property
    def inputs(self) -> list[Array]:
        return [
            to_array(leaf)
            for leaf in tree.tree_leaves((self.arguments, self.keywords))
            if isinstance(leaf, torch.Tensor)
        ]

    def named_outputs(self, inputs: Sequence[Array]) -> dict[str, Array]:
        given = iter(inputs)
        # On copies, since a model may write to its input.
        arguments, keywords = tree.tree_map_only(
            torch.Tensor, lambda old: _tensor(next(given), old), (self.arguments, self.keywords)
        )
        with torch.no_grad():
            result = self.module(*arguments, **keywords)
        arrays = [to_array(leaf) for leaf in tree.tree_leaves(result) if isinstance(leaf, torch.Tensor)]
        keys = (
            [key for key, value in result.items() if isinstance(value, torch.Tensor)]
            if isinstance(result, dict)
            else []
        )
        return dict(
            zip(keys if len(keys) == len(arrays) else (f"output_{n}" for n in range(len(arrays))), arrays, strict=True)
        )

    def __call__(self, *inputs: Array) -> list[Array]:
        return list(self.named_outputs(inputs).values())

    def exported(self) -> Any:
        """Functional, and with the first dimension open wherever the model allows it."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if self.program is None:
                shapes = torch.export.ShapesCollection()
                tensors = [
                    leaf
                    for leaf in tree.tree_leaves((self.arguments, self.keywords))
                    if isinstance(leaf, torch.Tensor) and leaf.ndim
                ]
                for tensor in (tensor for tensor in tensors if len(tensor) == len(tensors[0]) > 1):
                    shapes[tensor] = {0: torch.export.Dim.AUTO}
                with suppress(Exception):  # whatever it was, the export with fixed shapes says it more plainly
                    self.program = torch.export.export(
                        self.module, self.arguments, self.keywords, dynamic_shapes=shapes
                    )
            self.program = self.program or torch.export.export(self.module, self.arguments, self.keywords)
            return self.program.run_decompositions({})


def _tensor(array: Array, like: Any) -> Any:
    return torch.tensor(array.view("uint16")).view(like.dtype) if like.dtype == torch.bfloat16 else torch.tensor(array)


def load_original(source: Source) -> Original:
    torch.manual_seed(0)
    if source.kind == "graphnet":
        module, inputs, names = read_sample(Path(source.location))
        return Original(module, inputs, names=names)
    if source.kind == "program":
        program = torch.export.load(source.location)
        arguments, keywords = program.example_inputs
        return Original(program.module(), arguments, keywords, program=program)
    return _from_hub(source.location) if source.kind == "hub" else from_factory(_call(source.location))


def from_factory(made: Any) -> Original:
    """A module, which is then given two images of 224 pixels, or a module and its inputs as a tuple or a dict."""
    module, inputs = made if isinstance(made, tuple) and len(made) == 2 else (made, torch.randn(2, 3, 224, 224))
    if not isinstance(module, torch.nn.Module):
        raise ZooError(
            f"a factory returns a torch.nn.Module, or one and its inputs; this returned {type(module).__name__}"
        )
    if isinstance(inputs, dict):
        return Original(module.eval(), (), inputs)
    return Original(module.eval(), tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,))


def _call(location: str) -> Any:
    where, _, function = location.rpartition(":")
    sys.path.append(str(Path(where).parent if where.endswith(".py") else Path.cwd()))
    names = runpy.run_path(where) if where.endswith(".py") else vars(importlib.import_module(where))
    if function not in names:
        raise ZooError(f"{where} has no function {function}")
    return names[function]()


def _from_hub(name: str) -> Original:
    """An image classifier with its head, and any other model without. A repository's own code is never run."""
    import transformers

    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    saved = (config.architectures or [""])[0]
    kind = getattr(transformers, saved) if saved.endswith("Classification") else transformers.AutoModel
    config.use_cache = False
    module = kind.from_pretrained(name, config=config, dtype=torch.float32).eval()
    torch.manual_seed(0)
    if module.main_input_name == "input_ids":
        mask = torch.ones(2, 32, dtype=torch.int64)
        mask[1, 20:] = 0
        return Original(module, (), {"input_ids": torch.randint(config.vocab_size, (2, 32)), "attention_mask": mask})
    if module.main_input_name != "pixel_values":
        raise ZooError(
            f"{name} takes {module.main_input_name}: write a module:function that returns it with example inputs"
        )
    side = getattr(config, "image_size", 224)
    with suppress(OSError, LookupError, TypeError):
        side = json.loads(Path(transformers.utils.cached_file(name, "preprocessor_config.json")).read_bytes())[
            "crop_size"
        ]["height"]
    return Original(module, (), {"pixel_values": torch.randn(2, getattr(config, "num_channels", 3), side, side)})
