"""The two Triton models that turn an encoded file into probabilities: a preprocessor, and the ensemble."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from checkpoints.atomic import replacing, write_text
from checkpoints.card import Card
from checkpoints.recipe import Recipe
from serving.client import Client
from serving.installation import model_source
from serving.queues import USUAL_LIMIT
from serving.repository import steps_of, write_config
from serving.scores import INPUT, PROBABILITIES
from zoo.data.media import Limits
from zoo.deployment.interface import LABELS, write_labels, write_recipe
from zoo.deployment.steps import Step, Tensor, ensemble_config, tensor, write_ensemble_files

FILE = "file"
"""The name of the ensemble's input."""
SERVED_LIMITS = Limits(image_bytes=32 << 20, clip_bytes=256 << 20, pixels=50_000_000, frames=18_000)
FILE_INPUT = tensor(FILE, "TYPE_STRING", [1])
_RECIPE_PARAMETER = "recipe_for_clients"
"""A copy of recipe.json, which the preprocessor reads and a client cannot."""


def ensemble_name(card: Card) -> str:
    return f"{card.name}_ensemble"


def preprocessor_name(card: Card) -> str:
    return f"{card.name}_preprocess"


def batch_limit(card: Card) -> int:
    return card.recipe.samples_in(32)


def preprocessor_step(card: Card, takes: str) -> Step:
    return Step(preprocessor_name(card), {takes: FILE_INPUT}, {INPUT: _samples(card)})


def model_step(card: Card, gives: Mapping[str, Tensor]) -> Step:
    return Step(card.name, {INPUT: _samples(card)}, gives)


def scores(card: Card, name: str) -> Tensor:
    return tensor(name, "TYPE_FP32", [len(card.class_table)])


def write_ensemble(card: Card, repository: Path) -> None:
    """Models that are there already stay as they are: the ensemble always takes the newest weights.

    Raises:
        ZooError: A model that is there cannot be the ensemble's step.
    """
    preprocessor = repository / preprocessor_name(card)
    if not preprocessor.exists():
        with replacing(preprocessor) as draft:
            write_text(draft / "1/model.py", model_source("zoo.deployment.preprocess"))
            write_recipe(card, draft / "1")
            write_config(draft, _preprocessor_config(card))
    ensemble = repository / ensemble_name(card)
    if not ensemble.exists():
        probabilities = scores(card, PROBABILITIES)
        steps = [preprocessor_step(card, FILE), model_step(card, {PROBABILITIES: probabilities})]
        output = probabilities | {"label_filename": LABELS}
        config = ensemble_config(repository, ensemble.name, steps, [FILE_INPUT], [output])
        with replacing(ensemble) as draft:
            write_labels(card, draft)
            write_ensemble_files(draft, config)


def _samples(card: Card) -> Tensor:
    return tensor(INPUT, "TYPE_FP32", card.recipe.shape)


def served_recipe(client: Client, config: Mapping[str, Any]) -> Recipe | None:
    """The recipe by which the ensemble with this `config` prepares its files, if one of its steps tells it."""
    for step in steps_of(config):
        with closing(client.for_model(step["model_name"])) as connection:
            stated = connection.config().get("parameters", {}).get(_RECIPE_PARAMETER, {}).get("string_value", "")
        with suppress(ValidationError):
            return Recipe.model_validate_json(stated)
    return None


def _preprocessor_config(card: Card) -> dict[str, Any]:
    parameters = {f"max_{name}": str(limit) for name, limit in asdict(SERVED_LIMITS).items()}
    parameters[_RECIPE_PARAMETER] = card.recipe.model_dump_json()
    return {
        "name": preprocessor_name(card),
        "backend": "python",
        "max_batch_size": batch_limit(card),
        "input": [FILE_INPUT],
        "output": [_samples(card)],
        "instance_group": [{"kind": "KIND_CPU"}],
        "dynamic_batching": {},
        "parameters": {name: {"string_value": value} for name, value in parameters.items()} | USUAL_LIMIT,
    }
