"""`zoo export`: a card as a model in a Triton repository."""

from dataclasses import dataclass
from pathlib import Path

from checkpoints.atomic import replacing
from checkpoints.card import Card, load_card
from checkpoints.loading import load_weights
from checkpoints.progress import Progress, silent
from checkpoints.weights import Weights
from serving.devices import Device, find_device
from serving.repository import versions, write_config
from zoo.runtime.program import INPUT, OUTPUT, save_program


@dataclass(frozen=True)
class Export:
    repository: Path
    model: str
    version: int


def export(
    card: str | Path | Card,
    repository: str | Path,
    *,
    weights: str | Path | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> Export:
    """Add the card's model to `repository`, as a new version if it is there already."""
    record, found = load_card(card), find_device(device)
    return export_weights(record, load_weights(record, weights, progress=progress), Path(repository), found)


def export_weights(card: Card, weights: Weights, repository: Path, device: Device) -> Export:
    folder = repository / card.name
    version = max(versions(folder), default=0) + 1
    with replacing(folder / str(version)) as draft:
        save_program(card, weights, draft)
    config = {
        "name": card.name,
        "backend": "paddle",
        "max_batch_size": 32,
        "input": [{"name": INPUT, "data_type": "TYPE_FP32", "dims": list(card.recipe.shape)}],
        "output": [{"name": OUTPUT, "data_type": "TYPE_FP32", "dims": [len(card.class_table)]}],
        "instance_group": [
            {"kind": "KIND_CPU"} if device.kind == "cpu" else {"kind": "KIND_GPU", "gpus": [device.index]}
        ],
    }
    write_config(folder, config)
    return Export(repository, card.name, version)
