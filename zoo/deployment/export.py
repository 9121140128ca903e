"""`zoo export`: a card as a model in a Triton repository."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from checkpoints.atomic import replacing
from checkpoints.card import Card, load_card
from checkpoints.errors import ZooError
from checkpoints.loading import load_weights
from checkpoints.progress import Progress, silent
from checkpoints.weights import Weights
from serving.devices import Device, find_device
from serving.repository import read_config, versions, write_config
from serving.signature import QUEUE_LIMIT
from zoo.deployment.ensemble import (
    LABELS,
    RECIPE,
    batch_limit,
    ensemble_name,
    write_ensemble,
    write_labels,
    write_recipe,
)
from zoo.runtime.program import INPUT, LOGITS, PROBABILITIES, save_program


@dataclass(frozen=True)
class Export:
    repository: Path
    model: str
    version: int
    ensemble: str | None


def export(
    card: str | Path | Card,
    repository: str | Path,
    *,
    weights: str | Path | None = None,
    device: str | None = None,
    ensemble: bool = True,
    progress: Progress = silent,
) -> Export:
    """Add the card's model to `repository`. If it is there already it gets a new version, and keeps its
    configuration, but for the placement if `device` is given."""
    record, found = load_card(card), find_device(device)
    loaded = load_weights(record, weights, progress=progress)
    result = export_weights(record, loaded, Path(repository), found, ensemble=ensemble)
    if device is not None and result.version > 1:
        config = read_config(folder := result.repository / record.name)
        if (moved := placed(config, found)) != config:
            write_config(folder, moved)
    return result


def export_weights(card: Card, weights: Weights, repository: Path, device: Device, *, ensemble: bool = True) -> Export:
    if repository.is_file():
        raise ZooError(f"{repository} is a file, and a model repository is a folder")
    repository.mkdir(parents=True, exist_ok=True)
    folder = repository / card.name
    with FileLock(repository / ".lock"):
        version = max(versions(folder), default=0) + 1
        if folder.exists():
            check_same_interface(card, folder)
            with replacing(folder / str(version)) as draft:
                save_program(card, weights, draft)
        else:
            with replacing(folder) as draft:
                save_program(card, weights, draft / str(version))
                write_labels(card, draft)
                write_recipe(card, draft)
                write_config(draft, placed(model_config(card), device))
        if ensemble:
            write_ensemble(card, repository)
    return Export(repository, card.name, version, ensemble_name(card) if ensemble else None)


def check_same_interface(card: Card, folder: Path) -> None:
    """Clients and the ensemble prepare their input for the old version, and read its classes."""
    try:
        recipe = json.loads((folder / RECIPE).read_bytes())["recipe"]
        labels = (folder / LABELS).read_text(encoding="utf-8").split()
    except (OSError, ValueError, LookupError, TypeError):
        raise ZooError(f"{folder} was not written by `zoo export`: choose another repository") from None
    ours = " ".join(map(card.class_table.label, range(len(card.class_table)))).split()
    if recipe != card.recipe.model_dump(mode="json") or labels != ours:
        raise ZooError(
            f"{folder} has another recipe or other classes: give the card a new name, or remove the old models"
        )


def model_config(card: Card) -> dict[str, Any]:
    output = {"data_type": "TYPE_FP32", "dims": [len(card.class_table)], "label_filename": LABELS}
    return {
        "name": card.name,
        "backend": "paddle",
        "max_batch_size": batch_limit(card),
        "input": [{"name": INPUT, "data_type": "TYPE_FP32", "dims": list(card.recipe.shape)}],
        "output": [{"name": name, **output} for name in (LOGITS, PROBABILITIES)],
        "dynamic_batching": {"default_queue_policy": {"max_queue_size": QUEUE_LIMIT}},
    }


def placed(config: dict[str, Any], device: Device) -> dict[str, Any]:
    """A configuration with its instances on `device`. Triton itself knows only CPUs and NVIDIA GPUs."""
    group = {key: n for old in config.get("instance_group", [])[:1] for key, n in old.items() if key == "count"}
    parameters = {key: entry for key, entry in config.get("parameters", {}).items() if key != "device"}
    if device.kind == "gpu":
        group |= {"kind": "KIND_GPU", "gpus": [device.index]}
    else:
        group |= {"kind": "KIND_CPU"}
        parameters |= {} if device.kind == "cpu" else {"device": {"string_value": str(device)}}
    rest = {key: value for key, value in config.items() if key != "parameters"}
    return rest | {"instance_group": [group]} | ({"parameters": parameters} if parameters else {})
