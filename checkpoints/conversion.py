"""`zoo convert`: from any container and naming scheme to another."""

from dataclasses import dataclass
from pathlib import Path

from checkpoints import formats
from checkpoints.errors import CheckpointError, some
from checkpoints.matching import match, recognise, require_weights
from checkpoints.schemes import scheme_named


@dataclass(frozen=True)
class Conversion:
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
    """Rewrite a checkpoint. Any network can change its container; `names` needs ResNet50 or TSM."""
    destination = Path(destination)
    format = formats.format_for(destination, format)
    scheme = scheme_named(names) if names else None
    if destination.is_dir() and (format != "folder" or any(destination.iterdir())):
        raise CheckpointError(f"{destination} is a folder that is in use: name a new one, or a file")
    if destination.is_file() and (format == "folder" or not overwrite):
        raise CheckpointError(f"{destination} exists" + ("" if format == "folder" else ": --overwrite replaces it"))
    checkpoint = formats.read(source)
    reading = recognise({spec.name: spec.shape for spec in checkpoint.specs}, checkpoint.named)
    target = scheme or (reading.scheme if reading else None)
    notes = []
    if target and target.torch and format == "combined":
        scheme = target = scheme_named("fluid")
        notes.append("a combined file has no names to show a PyTorch layout by, so it is in fluid's order and layout")
    if scheme or (reading and not checkpoint.named):
        weights = match(checkpoint, str(source))
        checkpoint = weights.renamed(scheme) if scheme else weights.checkpoint()
        notes += weights.notes
        if scheme and weights.topology.channels > 3 and scheme.name != "nvidia":
            notes.append("the stem's fourth input channel, which only ever sees zeros, was dropped")
        if scheme and scheme.reversed_shift != scheme_named(weights.scheme).reversed_shift:
            notes.append("channels were reordered, since mmaction2 shifts the other way; the outputs are the same")
    else:
        require_weights(checkpoint, str(source))
        if checkpoint.set_aside:
            notes.append(f"set aside as optimizer state or other non-weights: {some(checkpoint.set_aside, 3)}")
    formats.write(checkpoint, destination, format)
    return Conversion(destination, format, target.name if target else None, len(checkpoint.tensors), notes)
