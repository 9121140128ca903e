"""Strict loading: recognise a checkpoint's naming scheme, and account for every tensor in it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from checkpoints.checkpoint import Array, Checkpoint
from checkpoints.errors import CheckpointError, some
from checkpoints.schemes import SCHEMES, Names, Scheme
from checkpoints.topology import FC_BIAS, FC_WEIGHT, Topology
from checkpoints.weights import Weights, fresh_head, reverse_shift

Shapes = Mapping[str, tuple[int, ...]]

# What data-parallel and export wrappers add to a key, and Paddle 3's exporter to a parameter name.
_WRAPPING = re.compile(r"^(?:(?:module|model|pre_net|base_model|_layers)\.)+|(?:_deepcopy_\d+)+$")
_OPTIMIZER_STATE = re.compile(
    r"_(?:velocity|moment[12]?|beta[12]_pow_acc|fp32_master)_\d+$|^learning_rate_\d+$|^@.*@$|^loss_scaling_\d+$"
)
_COUNTER = ".num_batches_tracked"
_FLOATS = ("float32", "float16", "bfloat16", "float64")


@dataclass(frozen=True)
class Reading:
    """One way to read a checkpoint: under which scheme, and which of its keys is which tensor."""

    scheme: Scheme
    topology: Topology
    expected: Names
    found: Names
    fitting: int
    """How many of the found tensors have the shape that the topology wants."""

    def shape(self, name: str) -> tuple[int, ...]:
        shape = self.topology.shapes[name]
        return shape[::-1] if self.scheme.torch and name == FC_WEIGHT else shape


def recognise(shapes: Shapes, named: bool, topology: Topology | None = None) -> Reading | None:
    """The reading that explains most of a checkpoint, or None if it is of another network.

    Without a topology it is ResNet50's, with as many classes as the checkpoint has.
    """
    best = max(_readings(shapes, named, topology), key=lambda reading: (reading.fitting, len(reading.found)))
    wanted = len(best.expected)
    others = sum(not _is_spare(key) for key in shapes) - len(best.found)
    misfits = len(best.found) - best.fitting
    return best if best.fitting >= wanted / 2 and others + misfits <= wanted / 4 else None


def _readings(shapes: Shapes, named: bool, topology: Topology | None) -> Iterator[Reading]:
    base = topology or Topology(classes=1000)
    keys = {_WRAPPING.sub("", key): key for key in shapes}
    # Static graphs and exports are keyed by parameter name; state-dict keys go first, to win a tie.
    candidates = [(scheme, scheme.keys) for scheme in SCHEMES]
    candidates += [(scheme, scheme.parameter_names) for scheme in SCHEMES if scheme.parameter_names]
    for scheme, naming in candidates:
        expected = naming(base)
        if named:
            found = {name: keys[key] for name, key in expected.items() if key in keys}
        elif naming is scheme.parameter_names and len(shapes) == len(expected):
            # A bare stream lists its tensors in the plain string order of their parameter names.
            found = dict(zip(sorted(expected, key=expected.__getitem__), shapes, strict=True))
        else:
            found = {}
        fitted = base
        if shapes.get(found.get("conv1_weights", ""), ())[1:2] == (4,) and scheme.name == "nvidia":
            fitted = replace(fitted, channels=4)
        if topology is None and len(bias := shapes.get(found.get(FC_BIAS, ""), ())) == 1:
            fitted = replace(fitted, classes=bias[0])
        reading = Reading(scheme, fitted, expected, found, 0)
        yield replace(reading, fitting=sum(shapes[key] == reading.shape(name) for name, key in found.items()))


def relative_of_resnet50(shapes: Shapes) -> str | None:
    """The name of a network that is easily mistaken for ResNet50 or TSM, if these are its tensors."""
    stem = [(32, 3, 3, 3), (32, 32, 3, 3), (64, 32, 3, 3)]
    if not set(stem) <= set(shapes.values()) or (2048, 512, 1, 1) not in shapes.values():
        return None
    if any("backbone." in key for key in shapes) or (2048, 400) in shapes.values():
        return "PP-TSM (a TSM on ResNet50-vd)"
    return "ResNet50-vd"


def match(
    checkpoint: Checkpoint,
    origin: str,
    topology: Topology | None = None,
    *,
    video: bool | None = None,
    new_head_seed: int | None = None,
) -> Weights:
    """Check every tensor against `topology`, and raise with all that is wrong or return the weights.

    `video` says whether they are for TSM (None: either). With `new_head_seed` the classifier is
    drawn afresh, and it alone may be missing or of another size.
    """
    shapes = {spec.name: spec.shape for spec in checkpoint.specs}
    wanted = {None: "ResNet50 or TSM", True: "TSM", False: "ResNet50"}[video]
    if relative := relative_of_resnet50(shapes):
        raise CheckpointError(f"{origin} holds {relative}, another network than {wanted}: its stem differs")
    require_weights(checkpoint, origin)
    reading = recognise(shapes, checkpoint.named, topology)
    if reading is None and checkpoint.structured_names:
        checkpoint = checkpoint.by_structured_name()
        reading = recognise({key: tensor.shape for key, tensor in checkpoint.tensors.items()}, True, topology)
    if reading is None:
        if shapes and all(map(is_optimizer_state, shapes)):
            raise CheckpointError(f"{origin} holds only optimizer state: the weights are in another file")
        if not checkpoint.named and _starts_a_stream(list(shapes.values()), topology or Topology(1000)):
            raise CheckpointError(f"{origin} is cut short (it ends after {len(shapes)} of {wanted}'s tensors)")
        first = some([f"{key} {list(shape)}" for key, shape in shapes.items()], 3) or "none"
        raise CheckpointError(
            f"{origin} is a checkpoint of another network: {wanted} has "
            f"{len((topology or Topology(1000)).shapes)} tensors, and this has {len(shapes)} ({first})"
        )
    scheme, topology = reading.scheme, reading.topology
    exempt = () if new_head_seed is None else (FC_WEIGHT, FC_BIAS)
    if problems := _problems(checkpoint, reading, exempt):
        if scheme.made_for_video and video is False:
            raise CheckpointError(f"{origin} is a checkpoint of another network: TSM ({scheme.name}), not ResNet50")
        raise CheckpointError(f"{origin} does not fit {wanted} ({scheme.name} names): " + "; ".join(problems))

    tensors = {name: checkpoint.tensors[key] for name, key in reading.found.items()}
    if new_head_seed is not None:
        tensors |= fresh_head(topology, new_head_seed)
    elif scheme.torch:
        tensors[FC_WEIGHT] = np.ascontiguousarray(tensors[FC_WEIGHT].T)
    if scheme.reversed_shift:
        tensors = reverse_shift(tensors, topology)
    keys, parameter_names = _paddle_names(checkpoint, reading)
    aside = [*checkpoint.set_aside, *filter(is_optimizer_state, checkpoint.tensors)]
    notes = [f"set aside as optimizer state or other non-weights: {some(aside, 3)}"] if aside else []
    if new_head_seed is not None:
        notes.append(f"the classifier is new, with {topology.classes} classes")
    return Weights(topology, tensors, scheme.name, keys, parameter_names, tuple(notes))


def require_weights(checkpoint: Checkpoint, origin: str) -> None:
    if checkpoint.program and not checkpoint.tensors:
        raise CheckpointError(f"{origin} is a program without weights: its .pdiparams file is not beside it")


def is_optimizer_state(key: str) -> bool:
    return _OPTIMIZER_STATE.search(key) is not None


def _starts_a_stream(shapes: list[tuple[int, ...]], topology: Topology) -> bool:
    """A stream has no count, so one that is cut between two tensors is well-formed."""
    whole = [shape for _, shape in sorted(topology.shapes.items())]
    return 1 < len(shapes) < len(whole) and whole[: len(shapes)] == shapes


def _is_spare(key: str) -> bool:
    return key.endswith(_COUNTER) or is_optimizer_state(key)


def _is_finite(tensor: Array) -> bool:
    with np.errstate(over="ignore"):
        return bool(np.isfinite(tensor.astype(np.float32, copy=False)).all())


def _problems(checkpoint: Checkpoint, reading: Reading, exempt: tuple[str, ...]) -> list[str]:
    used = set(reading.found.values())
    kinds: dict[str, list[str]] = {
        "missing": [key for name, key in reading.expected.items() if name not in (*reading.found, *exempt)],
        "extra": [key for key in checkpoint.tensors if key not in used and not _is_spare(key)],
        "mis-shaped": [],
        "not floating-point": [],
        "non-finite": [],
        "with a negative variance": [],
    }
    for name, key in reading.found.items():
        tensor, shown = checkpoint.tensors[key], key if checkpoint.named else reading.expected[name]
        if name in exempt:
            continue
        if tensor.shape != reading.shape(name):
            kinds["mis-shaped"].append(f"{shown} is {list(tensor.shape)}, expected {list(reading.shape(name))}")
        if tensor.dtype.name not in _FLOATS:
            kinds["not floating-point"].append(f"{shown} is {tensor.dtype.name}")
        elif not _is_finite(tensor):
            kinds["non-finite"].append(shown)
        elif name.endswith("_variance") and (tensor < 0).any():
            kinds["with a negative variance"].append(shown)
    return [f"{len(items)} {kind}: {', '.join(items)}" for kind, items in kinds.items() if items]


def _paddle_names(checkpoint: Checkpoint, reading: Reading) -> tuple[Names, Names]:
    """The keys and parameter names for a Paddle model: the file's own, or fluid's for PyTorch files."""
    if reading.scheme.parameter_names is None:
        fluid = {name: name for name in reading.topology.shapes}
        return fluid, fluid
    if not checkpoint.named:
        keys = {name: reading.expected[name] for name in reading.found}
        return keys, keys
    position = {key: place for place, key in enumerate(checkpoint.tensors)}
    keys = dict(sorted(reading.found.items(), key=lambda item: position[item[1]]))
    keys |= {name: key for name, key in reading.expected.items() if name not in keys}
    usual = reading.scheme.parameter_names(reading.topology)
    if usual == reading.expected:
        usual = keys
    names = {name: checkpoint.parameter_names.get(key, usual[name]) for name, key in keys.items()}
    # Two tensors under one parameter name would share their storage in a static graph.
    return keys, names if len(set(names.values())) == len(names) else usual
