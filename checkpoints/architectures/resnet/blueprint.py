"""A ResNet's blueprint: its topology, with the roles of its tensors and its publishers' ways to store them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from checkpoints.architectures.resnet.schemes import (
    MMACTION2,
    NVIDIA,
    SCHEMES,
    VD_SCHEMES,
    WITH_FIRST_SHORTCUT,
    WITHOUT_FIRST_SHORTCUT,
)
from checkpoints.architectures.resnet.topology import FC_BIAS, FC_WEIGHT, NORM_ROLES, Topology
from checkpoints.blueprint import Blueprint, Scheme, Slot
from checkpoints.checkpoint import Tensors
from checkpoints.errors import CheckpointError


@dataclass(frozen=True)
class ResNetBlueprint(Topology, Blueprint):
    title: str = field(default="ResNet50", compare=False)

    @cached_property
    def slots(self) -> dict[str, Slot]:
        slots = {}
        for unit in self.units:
            slots[unit.tensor("weights")] = Slot((unit.outputs, unit.inputs, unit.kernel, unit.kernel), "kernel")
            slots |= {unit.tensor(role): Slot((unit.outputs,), role) for role in NORM_ROLES}
        slots[FC_WEIGHT] = Slot((self.features, self.classes), "matrix", in_head=True)
        slots[FC_BIAS] = Slot((self.classes,), "offset", in_head=True)
        return slots

    @property
    def schemes(self) -> Sequence[Scheme]:
        if self.vd:
            return VD_SCHEMES
        return SCHEMES if self.bottleneck else [scheme for scheme in SCHEMES if scheme is not MMACTION2]

    def variants(self) -> list["ResNetBlueprint"]:
        if not self.bottleneck:
            return [self, replace(self, projects_first=not self.projects_first)]
        return [self] if self.vd or self.channels > 3 else [self, replace(self, channels=4)]

    def is_found_under(self, scheme: Scheme) -> bool:
        if self.channels > 3:  # only NVIDIA's is padding; another's holds data, such as depth, which no recipe gives
            return scheme is NVIDIA
        return not (self.projects_first and scheme in WITHOUT_FIRST_SHORTCUT)

    def as_published_by(self, scheme_name: str | None) -> "ResNetBlueprint":
        if self.bottleneck or not any(scheme.is_called(scheme_name or "") for scheme in WITH_FIRST_SHORTCUT):
            return self
        return replace(self, projects_first=True)

    def notes_under(self, scheme: Scheme) -> list[str]:
        if self.bottleneck or self.projects_first or scheme not in WITH_FIRST_SHORTCUT:
            return []
        return [
            f"the first block has no convolution as its shortcut, though {scheme.name}'s {self.title} has one by "
            "default: either its tensors were lost, or the network is that of use_first_short_conv=False"
        ]

    def from_scheme(self, tensors: Tensors, scheme: Scheme) -> Tensors:
        tensors = super().from_scheme(tensors, scheme)
        return reverse_shift(tensors, self) if scheme is MMACTION2 else tensors

    def to_scheme(self, tensors: Tensors, scheme: Scheme) -> Tensors:
        if self.projects_first and scheme in WITHOUT_FIRST_SHORTCUT:
            raise CheckpointError(
                f"these weights have a convolution as the first block's shortcut, and {scheme.name}'s {self.title} "
                "has no place for one: keep to a scheme such as paddleclas or fluid"
            )
        if scheme is not NVIDIA:
            first = self.stem[0].tensor("weights")
            tensors = tensors | {first: tensors[first][:, :3]}
        if scheme is MMACTION2:
            tensors = reverse_shift(tensors, self)
        return super().to_scheme(tensors, scheme)

    def changes_between(self, source: Scheme, target: Scheme) -> list[str]:
        notes = []
        if self.channels > 3 and target is not NVIDIA:
            notes.append("the stem's fourth input channel, which only ever sees zeros, was dropped")
        if (source is MMACTION2) != (target is MMACTION2):
            notes.append("channels were reordered, since mmaction2 shifts the other way; the outputs are the same")
        return notes if source is target else notes + self.notes_under(target)


def reverse_shift(tensors: Tensors, topology: Topology) -> Tensors:
    """Weights that compute the same function when the temporal shift runs the other way.

    The shift moves the first eighth of a block's input channels one way in time and the second
    eighth the other way, so exchanging the two groups all along the residual stream reverses it.
    """
    shortcuts = [block.shortcut for block in topology.blocks if block.shortcut]
    writers = [topology.stem[-1], *(block.residual[-1] for block in topology.blocks), *shortcuts]
    readers = [*(block.residual[0] for block in topology.blocks), *shortcuts]
    axes = [(unit.tensor(role), 0) for unit in writers for role in ("weights", *NORM_ROLES)]
    axes += [(unit.tensor("weights"), 1) for unit in readers]
    axes.append((FC_WEIGHT, 0))
    tensors = dict(tensors)
    for name, axis in axes:
        if name not in tensors:  # a head that is to be replaced
            continue
        count = tensors[name].shape[axis]
        eighth = count // 8
        tensors[name] = tensors[name].take(np.r_[eighth : 2 * eighth, :eighth, 2 * eighth : count], axis)
    return tensors
