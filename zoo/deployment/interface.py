"""What a served model promises its clients, kept beside it: the recipe of its input, and its classes."""

import json
from pathlib import Path

from checkpoints.atomic import write_text
from checkpoints.card import Card
from checkpoints.errors import ZooError
from checkpoints.recipe import Recipe
from serving.programs import find_program
from serving.repository import versions

LABELS = "labels.txt"
RECIPE = "recipe.json"
RECIPE_FORMAT = 2
"""A recipe that format 1 can hold is still written as that."""


def write_labels(card: Card, folder: Path) -> None:
    write_text(folder / LABELS, _labels_text(card))


def write_recipe(card: Card, folder: Path) -> None:
    stored = {"format_version": card.recipe.format, "recipe": card.recipe.model_dump()}
    write_text(folder / RECIPE, json.dumps(stored) + "\n")


def read_recipe(folder: Path) -> Recipe:
    """A field that the recipe has gained since the file was written takes its default."""
    stored = json.loads((folder / RECIPE).read_bytes())
    if stored["format_version"] > RECIPE_FORMAT:
        raise ZooError(f"{folder / RECIPE} is from a newer release of paddle-zoo")
    return Recipe.model_validate(stored["recipe"])


def write_interface(card: Card, folder: Path) -> None:
    if card.is_classifier:
        write_labels(card, folder)
        write_recipe(card, folder)


def check_same_tensors(new_version: Path, model_folder: Path) -> None:
    """For a model that is no classifier, whose inputs and outputs are all that it promises."""
    old = find_program(model_folder / str(max(versions(model_folder), default=1))).program
    new = find_program(new_version).program
    if (old.inputs, old.outputs) != (new.inputs, new.outputs):
        raise ZooError(
            f"{model_folder} has other inputs or outputs: give the export a new name, or remove the old model"
        )


def check_same_interface(card: Card, model_folder: Path) -> None:
    """Refuse a new version that would break the clients and the ensemble of the old one."""
    if not card.is_classifier:
        return
    try:
        recipe = read_recipe(model_folder)
        labels = (model_folder / LABELS).read_text(encoding="utf-8")
    except (OSError, ValueError, LookupError, TypeError):
        raise ZooError(f"{model_folder} was not written by `zoo export`: choose another repository") from None
    if recipe != card.recipe or labels.split() != _labels_text(card).split():
        raise ZooError(
            f"{model_folder} has another recipe or other classes: give the card a new name, or remove the old models"
        )


def _labels_text(card: Card) -> str:
    """Triton takes each line for one class."""
    classes = card.class_table
    return "".join(" ".join(classes.label(index).split()) + "\n" for index in range(len(classes)))
