"""Strict loading: account for every tensor of a checkpoint."""

import numpy as np

from checkpoints.architectures import architectures
from checkpoints.blueprint import Blueprint, Names
from checkpoints.checkpoint import Array, Checkpoint
from checkpoints.errors import CheckpointError, some
from checkpoints.recognition import Reading, Shapes, best_reading, identify, is_optimizer_state, is_spare, recognise
from checkpoints.weights import Weights, fresh_head

_FLOATS = ("float32", "float16", "bfloat16", "float64")


def match(checkpoint: Checkpoint, origin: str, blueprint: Blueprint, *, new_head_seed: int | None = None) -> Weights:
    """Check every tensor against `blueprint`, and raise with all that is wrong or return the weights.

    With `new_head_seed` the classifier is drawn afresh, and it alone may be missing or of another size.
    """
    new_head = new_head_seed is not None
    reading = recognise(checkpoint.shapes, checkpoint.named, blueprint, any_head=new_head)
    if reading is None and checkpoint.structured_names and checkpoint.tensors:
        checkpoint = checkpoint.by_structured_name()
        reading = recognise(checkpoint.shapes, named=True, blueprint=blueprint, any_head=new_head)
    if reading is None:
        _refuse_a_relative(checkpoint, origin, blueprint)
    require_weights(checkpoint, origin)
    if reading is None:
        raise CheckpointError(f"{origin} {_why_unrecognised(checkpoint.shapes, checkpoint.named, blueprint)}")
    exempt = blueprint.head if new_head else []
    if problems := _problems(checkpoint, reading, exempt):
        # A factory's layer may be a near copy of a built-in network, and its card must not be sent there.
        is_built_in = any(architecture.title == blueprint.title for architecture in architectures().values())
        if is_built_in:
            _refuse_a_relative(checkpoint, origin, blueprint)
        names = f"{blueprint.title} ({reading.scheme.name} names)"
        raise CheckpointError(f"{origin} does not fit {names}: {'; '.join(problems)}")
    return _canonical_weights(checkpoint, reading, new_head_seed)


def _refuse_a_relative(checkpoint: Checkpoint, origin: str, blueprint: Blueprint) -> None:
    """The name of the network that it does hold says more than a list of its tensors."""
    identity = identify(checkpoint)
    if identity is None or not identity.reading.is_whole:
        return
    identity = identity.likeliest()
    if blueprint.title not in [architecture.title for architecture in identity.architectures]:
        names = " or ".join(f'"{architecture.name}"' for architecture in identity.architectures)
        raise CheckpointError(
            f"{origin} holds {identity.title}, another network than {blueprint.title}: "
            f"it needs a card whose architecture is {names}"
        )


def _why_unrecognised(shapes: Shapes, named: bool, blueprint: Blueprint) -> str:
    """The rest of a sentence that starts with the file's name."""
    if shapes and all(map(is_optimizer_state, shapes)):
        return "holds only optimizer state: the weights are in another file"
    if not named and _starts_a_stream(list(shapes.values()), blueprint):
        return f"is cut short (it ends after {len(shapes)} of {blueprint.title}'s tensors)"
    reading = best_reading(shapes, named, blueprint, any_head=False)
    misfits = [name for name, key in reading.present.items() if shapes[key] != reading.shape(name)]
    if named and misfits and len(reading.present) == len(reading.expected):
        key = reading.present[misfits[0]]
        return (
            f"has the keys of {blueprint.title}, and {len(misfits)} of them in other sizes: {key} is "
            f"{list(shapes[key])}, expected {list(reading.shape(misfits[0]))}; see the card's width or arguments"
        )
    examples = some([f"{key} {list(shape)}" for key, shape in shapes.items()], 3) or "none"
    return (
        f"is a checkpoint of another network: {blueprint.title} has {len(blueprint.slots)} tensors, "
        f"and this has {len(shapes)} ({examples})"
    )


def _canonical_weights(checkpoint: Checkpoint, reading: Reading, new_head_seed: int | None) -> Weights:
    """The checked tensors under their canonical names, laid out as Paddle computes with them."""
    blueprint = reading.blueprint
    aside = [*checkpoint.set_aside, *filter(is_optimizer_state, checkpoint.tensors)]
    notes = [f"set aside as optimizer state or other non-weights: {some(aside, 3)}"] if aside else []
    notes += blueprint.notes_under(reading.scheme)
    head = {}
    if new_head_seed is not None:
        head = fresh_head(blueprint, new_head_seed)
        notes.append(f"the classifier is new, with {blueprint.classes} classes")
    stored = {name: checkpoint.tensors[key] for name, key in reading.present.items() if name not in head}
    tensors = blueprint.from_scheme(stored, reading.scheme) | head
    keys, parameter_names = _paddle_names(checkpoint, reading)
    return Weights(tensors, reading.scheme.name, keys, parameter_names, tuple(notes))


def require_weights(checkpoint: Checkpoint, origin: str) -> None:
    if checkpoint.program and not checkpoint.tensors:
        raise CheckpointError(f"{origin} is a program without weights: its .pdiparams file is not beside it")


def _starts_a_stream(shapes: list[tuple[int, ...]], blueprint: Blueprint) -> bool:
    """A stream has no count, so one that is cut between two tensors is well-formed."""
    whole = [shape for _, shape in sorted(blueprint.shapes.items())]
    return 1 < len(shapes) < len(whole) and whole[: len(shapes)] == shapes


def _is_finite(tensor: Array) -> bool:
    with np.errstate(over="ignore"):
        return bool(np.isfinite(tensor.astype(np.float32, copy=False)).all())


def _problems(checkpoint: Checkpoint, reading: Reading, exempt: list[str]) -> list[str]:
    used = set(reading.present.values())
    kinds: dict[str, list[str]] = {
        "missing": [
            key for name, key in reading.expected.items() if name not in reading.present and name not in exempt
        ],
        "extra": [key for key in checkpoint.tensors if key not in used and not is_spare(key)],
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
        role = reading.blueprint.slots[name].role
        if role == "buffer":  # such as a mask of booleans, or of infinities
            continue
        if tensor.dtype.name not in _FLOATS:
            kinds["not floating-point"].append(f"{shown} is {tensor.dtype.name}")
        elif not _is_finite(tensor):
            kinds["non-finite"].append(shown)
        elif role == "variance" and (tensor < 0).any():
            kinds["with a negative variance"].append(shown)
    return [f"{len(items)} {kind}: {', '.join(items)}" for kind, items in kinds.items() if items]


def _paddle_names(checkpoint: Checkpoint, reading: Reading) -> tuple[Names, Names]:
    """The keys and parameter names for a Paddle model: the file's own, or the usual ones for PyTorch files."""
    if reading.scheme.parameter_names is None:
        usual = reading.blueprint.schemes[0].keys(reading.blueprint)
        return usual, usual
    if not checkpoint.named:
        keys = {name: reading.expected[name] for name in reading.present}
        return keys, keys
    position = {key: place for place, key in enumerate(checkpoint.tensors)}
    keys = dict(sorted(reading.present.items(), key=lambda item: position[item[1]]))
    keys |= {name: key for name, key in reading.expected.items() if name not in keys}
    usual = reading.scheme.parameter_names(reading.blueprint)
    if usual == reading.expected:
        usual = keys
    names = {name: checkpoint.parameter_names.get(key, usual[name]) for name, key in keys.items()}
    # Two tensors under one parameter name would share their storage in a static graph.
    if len(set(names.values())) < len(names):
        return keys, usual
    return keys, names
