"""A blueprint: which tensors a network has, what each is for, and what its publishers call them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from checkpoints.checkpoint import Tensors
from checkpoints.errors import CheckpointError

Names = dict[str, str]
"""Canonical name to a scheme's name, in the order in which that scheme lists its tensors."""
Role = Literal["kernel", "matrix", "scale", "offset", "mean", "variance", "buffer"]
"""A kernel is a convolution's, and a matrix a linear layer's. A buffer is not learnt, and may be of any type."""

_SCHEME_ALIASES = {"torchvision": "timm", "paddle_vision": "vision", "hf": "huggingface"}


@dataclass(frozen=True)
class Slot:
    """The place of one tensor in a network."""

    shape: tuple[int, ...]
    role: Role
    in_head: bool = False
    """Whether it belongs to the classifier, which other classes replace."""

    @property
    def decays(self) -> bool:
        return self.role in ("kernel", "matrix")

    @property
    def is_statistic(self) -> bool:
        return self.role in ("mean", "variance")

    @property
    def is_learnt(self) -> bool:
        return not self.is_statistic and self.role != "buffer"


@dataclass(frozen=True)
class Scheme:
    """One publisher's names. Each function takes the blueprint."""

    name: str
    keys: Callable[[Any], Names]
    """The keys of the state dict."""
    parameter_names: Callable[[Any], Names] | None
    """Each tensor's `.name` in Paddle. None marks a PyTorch scheme, whose matrices are transposed."""
    made_for_video: bool = False

    @property
    def torch(self) -> bool:
        return self.parameter_names is None

    def is_called(self, name: str) -> bool:
        spelling = name.lower().replace(".", "_").replace("-", "_")
        return self.name == _SCHEME_ALIASES.get(spelling, spelling)


class Blueprint(ABC):
    """All that loading, converting and training need to know of a network, without a framework."""

    title: str
    """For messages, such as "ResNet50"."""
    classes: int

    @property
    @abstractmethod
    def slots(self) -> Mapping[str, Slot]:
        """By canonical name."""

    @property
    @abstractmethod
    def schemes(self) -> Sequence[Scheme]:
        """The first is Paddle's, and names the weights that come without Paddle names of their own."""

    def variants(self) -> Sequence["Blueprint"]:
        """Itself, and then the forms in which it is published with slightly other tensors."""
        return [self]

    def is_found_under(self, scheme: Scheme) -> bool:
        """Whether a file with that scheme's names can hold this form of the network."""
        return True

    def as_published_by(self, scheme_name: str | None) -> "Blueprint":
        """The variant that this publisher's code builds by default."""
        return self

    def notes_under(self, scheme: Scheme) -> list[str]:
        """What is unusual about this form of the network under that scheme's names."""
        return []

    def from_scheme(self, tensors: Tensors, scheme: Scheme) -> Tensors:
        """The tensors of one of `scheme`'s files, laid out as Paddle computes with them."""
        return self._with_matrices_transposed(tensors) if scheme.torch else tensors

    def to_scheme(self, tensors: Tensors, scheme: Scheme) -> Tensors:
        """The other way."""
        return self._with_matrices_transposed(tensors) if scheme.torch else tensors

    def changes_between(self, source: Scheme, target: Scheme) -> list[str]:
        """Notes on what a conversion does to the values themselves."""
        return []

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: slot.shape for name, slot in self.slots.items()}

    @property
    def parameter_count(self) -> int:
        """Without batch norm's statistics."""
        return sum(math.prod(slot.shape) for slot in self.slots.values() if slot.is_learnt)

    @property
    def head(self) -> list[str]:
        return [name for name, slot in self.slots.items() if slot.in_head]

    def scheme(self, name: str) -> Scheme:
        for scheme in self.schemes:
            if scheme.is_called(name):
                return scheme
        names = ", ".join(scheme.name for scheme in self.schemes)
        raise CheckpointError(f"unknown naming scheme {name!r} for {self.title}; there are {names}")

    def holding(self, tensors: Tensors) -> "Blueprint":
        """The variant that has just these tensors."""
        shapes = {name: tensor.shape for name, tensor in tensors.items()}
        for variant in self.variants():
            if variant.shapes == shapes:
                return variant
        raise CheckpointError(f"these weights are not those of {self.title}")

    def _with_matrices_transposed(self, tensors: Tensors) -> Tensors:
        matrices = [name for name in tensors if self.slots[name].role == "matrix"]
        return tensors | {name: tensors[name].T.copy() for name in matrices}


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """A built-in network, as a card's `architecture` names it."""

    name: str
    title: str
    stages: tuple[int, ...]
    """The blocks in each stage, unless a card says otherwise."""
    video: bool = False
    blueprint: Callable[[int, tuple[int, ...], int], Blueprint]
    """From the number of classes, the stages and the width. Raises ValueError for a size that it cannot have."""
    layer: str
    """Its Paddle layer, a `zoo.models.classifier.Classifier`, as "module:Class"."""
