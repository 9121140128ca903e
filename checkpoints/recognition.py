"""Which network a checkpoint holds, and under whose names."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

from checkpoints.architectures import USUAL_WIDTH, architectures
from checkpoints.blueprint import Architecture, Blueprint, Names, Scheme
from checkpoints.checkpoint import Checkpoint

Shapes = Mapping[str, tuple[int, ...]]

# What data-parallel and export wrappers add to a key, and Paddle 3's exporter to a parameter name.
_WRAPPING = re.compile(r"^(?:(?:module|model|pre_net|base_model|_layers)\.)+|(?:_deepcopy_\d+)+$")
_OPTIMIZER_STATE = re.compile(
    r"_(?:velocity|moment[12]?|beta[12]_pow_acc|fp32_master)_\d+$|^learning_rate_\d+$|^@.*@$|^loss_scaling_\d+$"
)
_COUNTER = ".num_batches_tracked"
_ANY_CLASSES = 1000


@dataclass(frozen=True)
class Reading:
    """One way to read a checkpoint: under which scheme, and which of its keys is which tensor."""

    scheme: Scheme
    blueprint: Blueprint
    expected: Names
    """The scheme's key for each of the blueprint's tensors."""
    present: Names
    """The checkpoint's own key for each of those that it holds."""
    fitting: int
    """How many of the present tensors have the shape that the blueprint wants."""

    def shape(self, name: str) -> tuple[int, ...]:
        slot = self.blueprint.slots[name]
        return slot.shape[::-1] if self.scheme.torch and slot.role == "matrix" else slot.shape

    def fits(self, name: str, shape: tuple[int, ...], any_head: bool) -> bool:
        """With `any_head`, the head may be for any number of classes."""
        slot = self.blueprint.slots[name]
        wanted = list(self.shape(name))
        if any_head and slot.in_head and len(shape) == len(wanted):
            class_axis = 1 if slot.role == "matrix" and not self.scheme.torch else 0
            wanted[class_axis] = shape[class_axis]
        return list(shape) == wanted

    @property
    def quality(self) -> tuple[int, int, int]:
        return self.fitting, len(self.present), -len(self.expected)

    @property
    def is_whole(self) -> bool:
        return self.fitting == len(self.expected)


@dataclass(frozen=True)
class Identity:
    """A checkpoint as one of the built-in architectures, at its usual size."""

    architectures: list[Architecture]
    """Several where they have the same tensors."""
    classes: int
    reading: Reading

    @property
    def title(self) -> str:
        return " or ".join(architecture.title for architecture in self.architectures)

    def likeliest(self) -> "Identity":
        """Without the image networks, if the names are those of a video toolkit."""
        for_video = [each for each in self.architectures if each.video and self.reading.scheme.made_for_video]
        return replace(self, architectures=for_video or self.architectures)


def recognise(shapes: Shapes, named: bool, blueprint: Blueprint, any_head: bool = False) -> Reading | None:
    """The reading that explains most of a checkpoint, or None if it is of another network."""
    best = best_reading(shapes, named, blueprint, any_head)
    wanted = len(best.expected) - (len(blueprint.head) if any_head else 0)
    others = _count_weights(shapes) - len(best.present)
    misfits = len(best.present) - best.fitting
    return best if best.fitting >= wanted / 2 and others + misfits <= wanted / 4 else None


def identify(checkpoint: Checkpoint) -> Identity | None:
    """By its own keys, or for an export, by those that its model's state dict had."""
    identity = _identify(checkpoint.shapes, checkpoint.named)
    if identity or not checkpoint.structured_names:
        return identity
    shapes = {checkpoint.structured_names.get(key, key): shape for key, shape in checkpoint.shapes.items()}
    return _identify(shapes, named=True)


def _identify(shapes: Shapes, named: bool) -> Identity | None:
    count = _count_weights(shapes)
    found = []
    for architecture in architectures().values():
        usual = _usual_blueprint(architecture, _ANY_CLASSES)
        if not len(usual.slots) / 2 <= count <= 1.5 * len(usual.slots):  # which spares most of the search
            continue
        classes = _classes_in(shapes, best_reading(shapes, named, usual, any_head=True))
        if reading := recognise(shapes, named, _usual_blueprint(architecture, classes)):
            found.append(Identity([architecture], classes, reading))
    if not found:
        return None
    best = max(found, key=lambda identity: identity.reading.quality)
    twins = [each.architectures[0] for each in found if each.reading.blueprint.shapes == best.reading.blueprint.shapes]
    return replace(best, architectures=twins)


@cache
def _usual_blueprint(architecture: Architecture, classes: int) -> Blueprint:
    return architecture.blueprint(classes, architecture.stages, USUAL_WIDTH)


def _classes_in(shapes: Shapes, reading: Reading) -> int:
    """The length of the head's bias."""
    head = [shapes[reading.present[name]] for name in reading.blueprint.head if name in reading.present]
    return next((shape[0] for shape in head if len(shape) == 1), _ANY_CLASSES)


def best_reading(shapes: Shapes, named: bool, blueprint: Blueprint, any_head: bool) -> Reading:
    readings = [reading for variant in blueprint.variants() for reading in _readings(shapes, named, variant, any_head)]
    return max(readings, key=lambda reading: reading.quality)


def _readings(shapes: Shapes, named: bool, blueprint: Blueprint, any_head: bool) -> Iterator[Reading]:
    own_keys = {_WRAPPING.sub("", key): key for key in shapes} | {key: key for key in shapes}
    # Static graphs and exports are keyed by parameter name; state-dict keys go first, to win a tie.
    schemes = list(filter(blueprint.is_found_under, blueprint.schemes))
    candidates = [(scheme, scheme.keys) for scheme in schemes]
    candidates += [(scheme, scheme.parameter_names) for scheme in schemes if scheme.parameter_names]
    for scheme, naming in candidates:
        expected = naming(blueprint)
        if named:
            present = {name: own_keys[key] for name, key in expected.items() if key in own_keys}
        elif naming is scheme.parameter_names and len(shapes) == len(expected):
            # A bare stream lists its tensors in the plain string order of their parameter names.
            present = dict(zip(sorted(expected, key=expected.__getitem__), shapes, strict=True))
        else:
            present = {}
        reading = Reading(scheme, blueprint, expected, present, fitting=0)
        yield replace(reading, fitting=sum(reading.fits(name, shapes[key], any_head) for name, key in present.items()))


def is_optimizer_state(key: str) -> bool:
    return _OPTIMIZER_STATE.search(key) is not None


def is_spare(key: str) -> bool:
    """Whether a checkpoint may hold it beside the weights."""
    return key.endswith(_COUNTER) or is_optimizer_state(key)


def _count_weights(keys: Iterable[str]) -> int:
    return sum(not is_spare(key) for key in keys)
