"""`zoo inspect`: what any Paddle file is."""

import math
from dataclasses import dataclass
from pathlib import Path

from checkpoints import formats
from checkpoints.checkpoint import Spec
from checkpoints.matching import is_optimizer_state, recognise, relative_of_resnet50


@dataclass(frozen=True)
class Entry(Spec):
    parameter_name: str | None


@dataclass(frozen=True)
class Inspection:
    format: str
    scheme: str | None
    """None for a network that is not ResNet50 or TSM."""
    network: str | None
    elements: int
    tensors: list[Entry]
    inputs: list[Spec]
    outputs: list[Spec]
    set_aside: list[str]
    notes: list[str]


def inspect(path: str | Path) -> Inspection:
    checkpoint = formats.read(path)
    specs, program, notes = checkpoint.specs, checkpoint.program, []
    shapes = {spec.name: spec.shape for spec in specs}
    network = relative_of_resnet50(shapes)
    reading = None if network else recognise(shapes, checkpoint.named)
    if not network and not reading and checkpoint.structured_names:
        reading = recognise({checkpoint.structured_names.get(key, key): shape for key, shape in shapes.items()}, True)
    names = {}
    if reading:
        network = f"ResNet50 or TSM with {reading.topology.classes} classes"
        if absent := len(reading.expected) - reading.fitting:
            notes.append(f"{absent} of the network's tensors are missing or mis-shaped")
        if not checkpoint.named:
            names = {key: reading.expected[name] for name, key in reading.found.items()}
    if not checkpoint.named:
        notes.append(
            "the file holds no names" + ("; those shown follow from the order and the shapes" if names else "")
        )
    if program:
        notes.append(f"a {'PIR' if program.kind == 'pir' else 'legacy'} program, version {program.version}")
        if specs and not checkpoint.tensors:
            notes.append("its weights are not beside it: the tensors shown are those that it needs")
    return Inspection(
        checkpoint.format,
        reading.scheme.name if reading else None,
        network,
        sum(math.prod(spec.shape) for spec in specs),
        [Entry(names.get(s.name, s.name), s.shape, s.dtype, checkpoint.parameter_names.get(s.name)) for s in specs],
        list(program.inputs) if program else [],
        list(program.outputs) if program else [],
        [*checkpoint.set_aside, *filter(is_optimizer_state, shapes)],
        notes,
    )
