"""One network's weights in canonical form, with the names that they came under."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from checkpoints.blueprint import Blueprint, Names, Scheme, Slot
from checkpoints.checkpoint import Array, Checkpoint, Tensors

_HEAD_DEVIATION = 0.01


@dataclass(frozen=True)
class Weights:
    tensors: Tensors = field(repr=False)
    """By canonical name, laid out as Paddle computes with them."""
    scheme: str
    keys: Names = field(repr=False)
    """The state-dict keys of a Paddle model that holds these weights."""
    parameter_names: Names = field(repr=False)
    notes: tuple[str, ...] = ()

    def checkpoint(self) -> Checkpoint:
        """These weights under their own keys and parameter names, ready to be written."""
        tensors = {key: self.tensors[name] for name, key in self.keys.items()}
        return Checkpoint("memory", tensors, {key: self.parameter_names[n] for n, key in self.keys.items()})

    def renamed(self, blueprint: Blueprint, scheme: Scheme) -> Checkpoint:
        """These weights as `scheme`'s own code would have saved them."""
        blueprint = blueprint.holding(self.tensors)
        tensors = blueprint.to_scheme(self.tensors, scheme)
        keys = scheme.keys(blueprint)
        if scheme.parameter_names is None:
            return Checkpoint("memory", {key: tensors[name] for name, key in keys.items()})
        return replace(self, tensors=tensors, keys=keys, parameter_names=scheme.parameter_names(blueprint)).checkpoint()


def fresh_head(blueprint: Blueprint, seed: int) -> Tensors:
    return _drawn(blueprint, blueprint.head, seed)


def fresh_weights(blueprint: Blueprint, seed: int, scheme: str | None = None) -> Weights:
    """He's initialisation, drawn with NumPy so that every Paddle version and mode starts alike."""
    body = [name for name, slot in blueprint.slots.items() if not slot.in_head]
    tensors = _drawn(blueprint, body, seed) | fresh_head(blueprint, seed)
    naming = blueprint.scheme(scheme) if scheme else blueprint.schemes[0]
    if naming.torch:  # a Paddle model cannot go by PyTorch's names
        naming = blueprint.schemes[0]
    keys = naming.keys(blueprint)
    parameter_names = naming.parameter_names(blueprint) if naming.parameter_names else keys
    return Weights(tensors, naming.name, keys, parameter_names)


def _drawn(blueprint: Blueprint, names: Iterable[str], seed: int) -> Tensors:
    random = np.random.default_rng(seed)
    return {name: _first_value(blueprint.slots[name], random) for name in names}


def _first_value(slot: Slot, random: np.random.Generator) -> Array:
    if slot.decays and slot.in_head:
        return random.normal(0, _HEAD_DEVIATION, slot.shape).astype(np.float32)
    if slot.decays:
        fan_in = slot.shape[0] if slot.role == "matrix" else math.prod(slot.shape[1:])
        return random.standard_normal(slot.shape, np.float32) * np.float32(np.sqrt(2 / fan_in))
    return np.full(slot.shape, slot.role in ("scale", "variance"), np.float32)
