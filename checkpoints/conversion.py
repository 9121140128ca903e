"""`zoo convert`: from any container and naming scheme to another."""

from dataclasses import dataclass
from pathlib import Path

from checkpoints import formats
from checkpoints.blueprint import Scheme
from checkpoints.checkpoint import Checkpoint
from checkpoints.errors import CheckpointError, some
from checkpoints.matching import match, require_weights
from checkpoints.recognition import Reading, identify


@dataclass(frozen=True)
class Conversion:
    """What `convert` wrote.

    Attributes:
        path: The new file or folder.
        format: Its container: "pdparams", "combined", "folder" or "safetensors".
        scheme: Its naming scheme, or None for a network that is not built in.
        tensors: How many tensors it holds.
        notes: What was left out, reordered or renamed without being asked for.
    """

    path: Path
    format: str
    scheme: str | None
    tensors: int
    notes: list[str]


def convert(
    source: str | Path,
    destination: str | Path,
    *,
    names: str | None = None,
    format: str | None = None,
    overwrite: bool = False,
) -> Conversion:
    """Rewrite a checkpoint in another container, under other names, or both. Needs no Paddle.

    Args:
        source: Any checkpoint file, folder or archive that `inspect` reads.
        destination: The file or folder to write. It appears whole or not at all.
        names: The naming scheme to write, such as "paddleclas" or "timm". Only a built-in architecture can be
            renamed. None keeps the names.
        format: "pdparams", "combined", "folder" or "safetensors". None goes by the suffix of `destination`.
        overwrite: Whether to replace an existing file. A folder that is not empty is never replaced.

    Returns:
        What was written.

    Raises:
        CheckpointError: The source is unreadable or has no weights, the scheme or the format is unknown, the
            network cannot be renamed, or the destination is in use.
    """
    destination = Path(destination)
    format = formats.format_for(destination, format)
    _require_free(destination, format, overwrite)

    checkpoint = formats.read(source)
    require_weights(checkpoint, str(source))
    identity = identify(checkpoint)
    reading = identity.reading if identity else None
    scheme = reading.scheme if reading else None
    notes = []
    if names:
        if reading is None:
            raise CheckpointError(f"{source} is a checkpoint of another network than those whose names are known")
        scheme = reading.blueprint.scheme(names)
    if reading and scheme and scheme.torch and format == "combined":
        scheme = reading.blueprint.schemes[0]
        notes.append(
            f"a combined file has no names to show a PyTorch layout by, so it is in {scheme.name}'s order and layout"
        )

    if reading and scheme and (names or scheme is not reading.scheme):
        checkpoint = _renamed(checkpoint, str(source), reading, scheme, notes)
    elif reading and not checkpoint.named:  # a bare stream gets the names that its order and shapes imply
        weights = match(checkpoint, str(source), reading.blueprint)
        checkpoint = weights.checkpoint()
        notes += weights.notes
    elif checkpoint.set_aside:
        notes.append(f"set aside as optimizer state or other non-weights: {some(checkpoint.set_aside, 3)}")

    formats.write(checkpoint, destination, format)
    return Conversion(
        path=destination,
        format=format,
        scheme=scheme.name if scheme else None,
        tensors=len(checkpoint.tensors),
        notes=notes,
    )


def _require_free(destination: Path, format: str, overwrite: bool) -> None:
    if destination.is_dir() and (format != "folder" or any(destination.iterdir())):
        raise CheckpointError(f"{destination} is a folder that is in use: name a new one, or a file")
    if destination.is_file() and format == "folder":
        raise CheckpointError(f"{destination} exists")
    if destination.is_file() and not overwrite:
        raise CheckpointError(f"{destination} exists: --overwrite replaces it")


def _renamed(checkpoint: Checkpoint, origin: str, reading: Reading, scheme: Scheme, notes: list[str]) -> Checkpoint:
    weights = match(checkpoint, origin, reading.blueprint)
    notes += [*weights.notes, *reading.blueprint.changes_between(reading.scheme, scheme)]
    return weights.renamed(reading.blueprint, scheme)
