"""`zoo convert`: from any container and naming scheme to another."""

from dataclasses import dataclass
from pathlib import Path

from checkpoints import formats
from checkpoints.errors import CheckpointError, some
from checkpoints.matching import match, recognise, require_weights
from checkpoints.schemes import Scheme, scheme_named
from checkpoints.weights import Weights


@dataclass(frozen=True)
class Conversion:
    """What `convert` wrote.

    Attributes:
        path: The new file or folder.
        format: Its container: "pdparams", "combined", "folder" or "safetensors".
        scheme: Its naming scheme, or None for a network that is not ResNet50 or TSM.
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
        names: The naming scheme to write, such as "paddleclas" or "timm". Only ResNet50 and TSM can be renamed.
            None keeps the names.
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
    new_scheme = scheme_named(names) if names else None
    _require_free(destination, format, overwrite)

    checkpoint = formats.read(source)
    reading = recognise(checkpoint.shapes, checkpoint.named)
    written_scheme = new_scheme
    if written_scheme is None and reading:
        written_scheme = reading.scheme
    notes = []
    if written_scheme and written_scheme.torch and format == "combined":
        new_scheme = written_scheme = scheme_named("fluid")
        notes.append("a combined file has no names to show a PyTorch layout by, so it is in fluid's order and layout")

    if new_scheme:
        weights = match(checkpoint, str(source))
        checkpoint = weights.renamed(new_scheme)
        notes += [*weights.notes, *_renaming_notes(weights, new_scheme)]
    elif reading and not checkpoint.named:  # a bare stream gets the names that its order and shapes imply
        weights = match(checkpoint, str(source))
        checkpoint = weights.checkpoint()
        notes += weights.notes
    else:
        require_weights(checkpoint, str(source))
        if checkpoint.set_aside:
            notes.append(f"set aside as optimizer state or other non-weights: {some(checkpoint.set_aside, 3)}")

    formats.write(checkpoint, destination, format)
    return Conversion(
        path=destination,
        format=format,
        scheme=written_scheme.name if written_scheme else None,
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


def _renaming_notes(weights: Weights, scheme: Scheme) -> list[str]:
    """What `scheme` changes in the tensors themselves."""
    notes = []
    if weights.topology.channels > 3 and scheme.name != "nvidia":
        notes.append("the stem's fourth input channel, which only ever sees zeros, was dropped")
    if scheme.reversed_shift != scheme_named(weights.scheme).reversed_shift:
        notes.append("channels were reordered, since mmaction2 shifts the other way; the outputs are the same")
    return notes
