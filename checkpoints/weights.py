"""One network's weights in canonical form, with the names that they came under."""

from dataclasses import dataclass, field, replace

import numpy as np

from checkpoints.checkpoint import Checkpoint, Tensors
from checkpoints.schemes import Names, Scheme, scheme_named
from checkpoints.topology import FC_BIAS, FC_WEIGHT, Topology


@dataclass(frozen=True)
class Weights:
    topology: Topology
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

    def renamed(self, scheme: Scheme) -> Checkpoint:
        """These weights as `scheme`'s own code would have saved them."""
        tensors = dict(self.tensors)
        if scheme.name != "nvidia":
            stem = self.topology.stem.tensor("weights")
            tensors[stem] = tensors[stem][:, :3]
        keys = scheme.keys(self.topology)
        if scheme.parameter_names is None:
            if scheme.reversed_shift:
                tensors = reverse_shift(tensors, self.topology)
            tensors[FC_WEIGHT] = tensors[FC_WEIGHT].T
            return Checkpoint("memory", {key: tensors[name] for name, key in keys.items()})
        names = scheme.parameter_names(self.topology)
        return replace(self, tensors=tensors, keys=keys, parameter_names=names).checkpoint()


def reverse_shift(tensors: Tensors, topology: Topology) -> Tensors:
    """Weights that compute the same function when the temporal shift runs the other way.

    The shift moves the first eighth of a block's input channels one way in time and the second
    eighth the other way, so exchanging the two groups all along the residual stream reverses it.
    """
    tensors = dict(tensors)
    writers = [unit for unit in topology.units if unit.branch in ("stem", "2c", "1")]
    readers = [unit for unit in topology.units if unit.branch in ("2a", "1")]
    axes = [(u.tensor(role), 0) for u in writers for role in ("weights", "scale", "offset", "mean", "variance")]
    axes += [(unit.tensor("weights"), 1) for unit in readers]
    axes.append((FC_WEIGHT, 0))
    for name, axis in axes:
        count = tensors[name].shape[axis]
        eighth = count // 8
        tensors[name] = tensors[name].take(np.r_[eighth : 2 * eighth, :eighth, 2 * eighth : count], axis)
    return tensors


def fresh_head(topology: Topology, seed: int) -> Tensors:
    weight = np.random.default_rng(seed).normal(0, 0.01, topology.shapes[FC_WEIGHT])
    return {FC_WEIGHT: weight.astype(np.float32), FC_BIAS: np.zeros(topology.classes, np.float32)}


def fresh_weights(topology: Topology, seed: int, scheme: str | None = None) -> Weights:
    """He's initialisation, drawn with NumPy so that every Paddle version and mode starts alike."""
    random = np.random.default_rng(seed)
    tensors = {}
    for name, shape in topology.shapes.items():
        if name.endswith("_weights"):
            deviation = np.float32(np.sqrt(2 / np.prod(shape[1:])))
            tensors[name] = random.standard_normal(shape, np.float32) * deviation
        elif name.endswith(("_scale", "_variance")):
            tensors[name] = np.ones(shape, np.float32)
        else:
            tensors[name] = np.zeros(shape, np.float32)
    tensors |= fresh_head(topology, seed)
    naming = scheme_named(scheme or "fluid")
    if naming.torch:  # a Paddle model cannot go by PyTorch's names
        naming = scheme_named("fluid")
    keys = naming.keys(topology)
    parameter_names = naming.parameter_names(topology) if naming.parameter_names else keys
    return Weights(topology, tensors, naming.name, keys, parameter_names)
