"""The two Triton models that turn an encoded file into probabilities: a preprocessor, and the ensemble."""

import json
from dataclasses import asdict
from pathlib import Path

from checkpoints.atomic import replacing, write_text
from checkpoints.card import Card
from serving.installation import model_source
from serving.repository import write_config
from serving.signature import QUEUE_LIMIT
from zoo.data.media import Limits
from zoo.runtime.program import INPUT, PROBABILITIES

FILE, LABELS, RECIPE, RECIPE_FORMAT = "file", "labels.txt", "recipe.json", 1
SERVED_LIMITS = Limits(image_bytes=32 << 20, clip_bytes=256 << 20, pixels=50_000_000, frames=18_000)


def ensemble_name(card: Card) -> str:
    return f"{card.name}_ensemble"


def preprocessor_name(card: Card) -> str:
    return f"{card.name}_preprocess"


def batch_limit(card: Card) -> int:
    return max(1, 32 // (card.recipe.frames or 1))


def write_labels(card: Card, model_folder: Path) -> None:
    classes = card.class_table
    write_text(model_folder / LABELS, "".join(f"{' '.join(classes.label(n).split())}\n" for n in range(len(classes))))


def write_recipe(card: Card, folder: Path) -> None:
    write_text(
        folder / RECIPE, json.dumps({"format_version": RECIPE_FORMAT, "recipe": card.recipe.model_dump()}) + "\n"
    )


def write_ensemble(card: Card, repository: Path) -> None:
    """Models that are there already stay as they are: the ensemble always takes the newest weights."""
    file = {"name": FILE, "data_type": "TYPE_STRING", "dims": [1]}
    shared = {"max_batch_size": batch_limit(card), "input": [file]}
    if not (folder := repository / preprocessor_name(card)).exists():
        with replacing(folder) as draft:
            write_text(draft / "1/model.py", model_source("zoo.deployment.preprocess"))
            write_recipe(card, draft / "1")
            config = {
                "backend": "python",
                "output": [{"name": INPUT, "data_type": "TYPE_FP32", "dims": list(card.recipe.shape)}],
                "instance_group": [{"kind": "KIND_CPU"}],
                "dynamic_batching": {"default_queue_policy": {"max_queue_size": QUEUE_LIMIT}},
                "parameters": {f"max_{key}": {"string_value": str(n)} for key, n in asdict(SERVED_LIMITS).items()},
            }
            write_config(draft, {"name": folder.name, **shared, **config})
    if not (folder := repository / ensemble_name(card)).exists():
        with replacing(folder) as draft:
            write_text(draft / "1/.keep", "")  # Triton needs the folder, and git and object stores drop an empty one
            write_labels(card, draft)
            steps = [
                {"model_name": name, "model_version": -1, "input_map": {given: given}, "output_map": {made: made}}
                for name, given, made in ((preprocessor_name(card), FILE, INPUT), (card.name, INPUT, PROBABILITIES))
            ]
            output = {"name": PROBABILITIES, "data_type": "TYPE_FP32", "dims": [len(card.class_table)]}
            config = {"output": [output | {"label_filename": LABELS}], "ensemble_scheduling": {"step": steps}}
            write_config(draft, {"name": folder.name, "platform": "ensemble", **shared, **config})
