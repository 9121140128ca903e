"""The two Triton models that turn an encoded file into probabilities: a preprocessor, and the ensemble."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from checkpoints.atomic import replacing, write_text
from checkpoints.card import Card
from serving.installation import model_source
from serving.repository import write_config
from serving.scores import INPUT, PROBABILITIES
from serving.signature import QUEUE_LIMIT
from zoo.data.media import Limits
from zoo.deployment.interface import LABELS, write_labels, write_recipe

FILE = "file"
"""The name of the ensemble's input."""
SERVED_LIMITS = Limits(image_bytes=32 << 20, clip_bytes=256 << 20, pixels=50_000_000, frames=18_000)
_FILE_INPUT = {"name": FILE, "data_type": "TYPE_STRING", "dims": [1]}


def ensemble_name(card: Card) -> str:
    return f"{card.name}_ensemble"


def preprocessor_name(card: Card) -> str:
    return f"{card.name}_preprocess"


def batch_limit(card: Card) -> int:
    return card.recipe.samples_in(32)


def write_ensemble(card: Card, repository: Path) -> None:
    """Models that are there already stay as they are: the ensemble always takes the newest weights."""
    preprocessor = repository / preprocessor_name(card)
    if not preprocessor.exists():
        with replacing(preprocessor) as draft:
            write_text(draft / "1/model.py", model_source("zoo.deployment.preprocess"))
            write_recipe(card, draft / "1")
            write_config(draft, _preprocessor_config(card))
    ensemble = repository / ensemble_name(card)
    if not ensemble.exists():
        with replacing(ensemble) as draft:
            write_text(draft / "1/.keep", "")  # Triton needs the folder, and git and object stores drop an empty one
            write_labels(card, draft)
            write_config(draft, _ensemble_config(card))


def _preprocessor_config(card: Card) -> dict[str, Any]:
    return {
        "name": preprocessor_name(card),
        "backend": "python",
        "max_batch_size": batch_limit(card),
        "input": [_FILE_INPUT],
        "output": [{"name": INPUT, "data_type": "TYPE_FP32", "dims": list(card.recipe.shape)}],
        "instance_group": [{"kind": "KIND_CPU"}],
        "dynamic_batching": {"default_queue_policy": {"max_queue_size": QUEUE_LIMIT}},
        "parameters": {f"max_{name}": {"string_value": str(limit)} for name, limit in asdict(SERVED_LIMITS).items()},
    }


def _ensemble_config(card: Card) -> dict[str, Any]:
    def step(model: str, takes: str, gives: str) -> dict[str, Any]:
        return {"model_name": model, "model_version": -1, "input_map": {takes: takes}, "output_map": {gives: gives}}

    steps = [step(preprocessor_name(card), FILE, INPUT), step(card.name, INPUT, PROBABILITIES)]
    classes = len(card.class_table)
    return {
        "name": ensemble_name(card),
        "platform": "ensemble",
        "max_batch_size": batch_limit(card),
        "input": [_FILE_INPUT],
        "output": [{"name": PROBABILITIES, "data_type": "TYPE_FP32", "dims": [classes], "label_filename": LABELS}],
        "ensemble_scheduling": {"step": steps},
    }
