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
_RESNET50 = Topology(classes=1000)


@dataclass(frozen=True)
class Reading:
    """One way to read a checkpoint: under which scheme, and which of its keys is which tensor."""

    scheme: Scheme
    topology: Topology
    expected: Names
    """The scheme's key for each of the topology's tensors."""
    present: Names
    """The checkpoint's own key for each of those that it holds."""
    fitting: int
    """How many of the present tensors have the shape that the topology wants."""

    def shape(self, name: str) -> tuple[int, ...]:
        shape = self.topology.shapes[name]
        return shape[::-1] if self.scheme.torch and name == FC_WEIGHT else shape


def recognise(shapes: Shapes, named: bool, topology: Topology | None = None) -> Reading | None:
    """The reading that explains most of a checkpoint, or None if it is of another network.

    Without a topology it is ResNet50's, with as many classes as the checkpoint has.
    """
    best = max(_readings(shapes, named, topology), key=lambda reading: (reading.fitting, len(reading.present)))
    wanted = len(best.expected)
    others = sum(not _is_spare(key) for key in shapes) - len(best.present)
    misfits = len(best.present) - best.fitting
    return best if best.fitting >= wanted / 2 and others + misfits <= wanted / 4 else None


def _readings(shapes: Shapes, named: bool, topology: Topology | None) -> Iterator[Reading]:
    base = topology or _RESNET50
    unwrapped_keys = {_WRAPPING.sub("", key): key for key in shapes}
    # Static graphs and exports are keyed by parameter name; state-dict keys go first, to win a tie.
    candidates = [(scheme, scheme.keys) for scheme in SCHEMES]
    candidates += [(scheme, scheme.parameter_names) for scheme in SCHEMES if scheme.parameter_names]
    for scheme, naming in candidates:
        expected = naming(base)
        if named:
            present = {name: unwrapped_keys[key] for name, key in expected.items() if key in unwrapped_keys}
        elif naming is scheme.parameter_names and len(shapes) == len(expected):
            # A bare stream lists its tensors in the plain string order of their parameter names.
            present = dict(zip(sorted(expected, key=expected.__getitem__), shapes, strict=True))
        else:
            present = {}
        present_shapes = {name: shapes[key] for name, key in present.items()}

        fitted = base
        stem_shape = present_shapes.get("conv1_weights", ())
        if scheme.name == "nvidia" and stem_shape[1:2] == (4,):
            fitted = replace(fitted, channels=4)
        bias_shape = present_shapes.get(FC_BIAS, ())
        if topology is None and len(bias_shape) == 1:
            fitted = replace(fitted, classes=bias_shape[0])

        reading = Reading(scheme, fitted, expected, present, fitting=0)
        fitting = sum(shape == reading.shape(name) for name, shape in present_shapes.items())
        yield replace(reading, fitting=fitting)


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
    shapes = checkpoint.shapes
    wanted = {None: "ResNet50 or TSM", True: "TSM", False: "ResNet50"}[video]
    if relative := relative_of_resnet50(shapes):
        raise CheckpointError(f"{origin} holds {relative}, another network than {wanted}: its stem differs")
    require_weights(checkpoint, origin)
    reading = recognise(shapes, checkpoint.named, topology)
    if reading is None and checkpoint.structured_names:
        checkpoint = checkpoint.by_structured_name()
        reading = recognise(checkpoint.shapes, named=True, topology=topology)
    if reading is None:
        reason = _why_unrecognised(shapes, checkpoint.named, topology or _RESNET50, wanted)
        raise CheckpointError(f"{origin} {reason}")
    scheme = reading.scheme
    exempt = () if new_head_seed is None else (FC_WEIGHT, FC_BIAS)
    if problems := _problems(checkpoint, reading, exempt):
        if scheme.made_for_video and video is False:
            raise CheckpointError(f"{origin} is a checkpoint of another network: TSM ({scheme.name}), not ResNet50")
        raise CheckpointError(f"{origin} does not fit {wanted} ({scheme.name} names): " + "; ".join(problems))
    return _canonical_weights(checkpoint, reading, new_head_seed)


def _why_unrecognised(shapes: Shapes, named: bool, topology: Topology, wanted: str) -> str:
    """The rest of a sentence that starts with the file's name."""
    if shapes and all(map(is_optimizer_state, shapes)):
        return "holds only optimizer state: the weights are in another file"
    if not named and _starts_a_stream(list(shapes.values()), topology):
        return f"is cut short (it ends after {len(shapes)} of {wanted}'s tensors)"
    examples = some([f"{key} {list(shape)}" for key, shape in shapes.items()], 3) or "none"
    return (
        f"is a checkpoint of another network: {wanted} has {len(topology.shapes)} tensors, "
        f"and this has {len(shapes)} ({examples})"
    )


def _canonical_weights(checkpoint: Checkpoint, reading: Reading, new_head_seed: int | None) -> Weights:
    """The checked tensors under their canonical names, laid out as Paddle computes with them."""
    scheme = reading.scheme
    topology = reading.topology
    tensors = {name: checkpoint.tensors[key] for name, key in reading.present.items()}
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
    used = set(reading.present.values())
    kinds: dict[str, list[str]] = {
        "missing": [key for name, key in reading.expected.items() if name not in (*reading.present, *exempt)],
        "extra": [key for key in checkpoint.tensors if key not in used and not _is_spare(key)],
        "mis-shaped": [],
        "not floating-point": [],
        "non-finite": [],
        "with a negative variance": [],
    }
    for name, key in reading.present.items():
        if name in exempt:
            continue
        tensor = checkpoint.tensors[key]
        shown = key if checkpoint.named else reading.expected[name]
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
        keys = {name: reading.expected[name] for name in reading.present}
        return keys, keys
    position = {key: place for place, key in enumerate(checkpoint.tensors)}
    keys = dict(sorted(reading.present.items(), key=lambda item: position[item[1]]))
    keys |= {name: key for name, key in reading.expected.items() if name not in keys}
    usual = reading.scheme.parameter_names(reading.topology)
    if usual == reading.expected:
        usual = keys
    names = {name: checkpoint.parameter_names.get(key, usual[name]) for name, key in keys.items()}
    # Two tensors under one parameter name would share their storage in a static graph.
    if len(set(names.values())) < len(names):
        return keys, usual
    return keys, names
