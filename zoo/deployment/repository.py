"""A card's model in a Triton model repository: its versions and its configuration."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from checkpoints.atomic import replacing
from checkpoints.card import Card
from checkpoints.errors import ZooError
from checkpoints.weights import Weights
from serving.devices import Device
from serving.programs import read_back
from serving.queues import USUAL_LIMIT
from serving.repository import versions, write_config
from serving.scores import INPUT, LOGITS, PROBABILITIES
from serving.signature import completed
from zoo.deployment.ensemble import batch_limit
from zoo.deployment.file_models import add_file_models, check_leftovers
from zoo.deployment.interface import LABELS, check_same_interface, check_same_tensors, write_interface
from zoo.models.sources import source_of
from zoo.models.sources.export import ExportedWeights, public_program


@dataclass(frozen=True)
class Exported:
    version: int
    left_out: dict[str, str]
    """Why an ensemble could not be added, by its name."""


def export_weights(
    card: Card, weights: Weights, repository: Path, device: Device, *, ensemble: bool = True
) -> Exported:
    """Add the model, or a new version of it that keeps its configuration."""
    if repository.is_file():
        raise ZooError(f"{repository} is a file, and a model repository is a folder")
    repository.mkdir(parents=True, exist_ok=True)
    source = source_of(card)
    folder = repository / card.name
    with FileLock(repository / ".lock"):
        version = next_version(folder)
        if folder.exists():
            check_same_interface(card, folder)
            with replacing(folder / str(version)) as draft:
                source.write_export(weights, draft)
                read_back(draft)
                if not card.is_classifier:
                    check_same_tensors(draft, folder)
        else:
            if card.is_classifier:
                check_leftovers(card, repository)
            with replacing(folder) as draft:
                source.write_export(weights, draft / str(version))
                read_back(draft / str(version))
                write_interface(card, draft)
                write_config(draft, placed(model_config(card, weights), device))
        left_out = add_file_models(card, repository) if ensemble and card.is_classifier else {}
    return Exported(version, left_out)


def next_version(model_folder: Path) -> int:
    return max(versions(model_folder), default=0) + 1


def model_config(card: Card, weights: Weights) -> dict[str, Any]:
    config: dict[str, Any] = {"name": card.name, "backend": "paddle"}
    if card.network.onednn is not None:
        config["parameters"] = {"onednn": {"string_value": "on" if card.network.onednn else "off"}}
    if card.is_classifier:
        config |= _classifier_config(card)
    else:
        assert isinstance(weights, ExportedWeights)
        config = {"max_batch_size": 0} | completed(config, public_program(weights.export))
    if "dynamic_batching" in config:
        config["parameters"] = config.get("parameters", {}) | USUAL_LIMIT
    return config


def _classifier_config(card: Card) -> dict[str, Any]:
    output = {"data_type": "TYPE_FP32", "dims": [len(card.class_table)], "label_filename": LABELS}
    return {
        "max_batch_size": batch_limit(card),
        "input": [{"name": INPUT, "data_type": "TYPE_FP32", "dims": list(card.recipe.shape)}],
        "output": [{"name": name, **output} for name in (LOGITS, PROBABILITIES)],
        "dynamic_batching": {},
    }


def placed(config: dict[str, Any], device: Device) -> dict[str, Any]:
    """A configuration with as many instances as before, on `device`.

    Triton itself knows only CPUs and NVIDIA GPUs. Any other device is a parameter of a CPU instance.
    """
    config = dict(config)
    parameters = dict(config.pop("parameters", {}))
    parameters.pop("device", None)
    old_group = (config.get("instance_group") or [{}])[0]
    group = {"count": old_group["count"]} if "count" in old_group else {}
    if device.kind == "gpu":
        group |= {"kind": "KIND_GPU", "gpus": [device.index]}
    else:
        group["kind"] = "KIND_CPU"
        if device.kind != "cpu":
            parameters["device"] = {"string_value": str(device)}
    config["instance_group"] = [group]
    if parameters:
        config["parameters"] = parameters
    return config
