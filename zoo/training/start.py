"""The card and the weights with which a new run starts."""

import fnmatch
import re
from pathlib import Path

from checkpoints.card import NAME_PATTERN, Card
from checkpoints.errors import ZooError
from checkpoints.progress import Progress
from checkpoints.recipe import Recipe
from zoo.data.labels import Vocabulary
from zoo.data.media import DataError
from zoo.data.options import DataOptions
from zoo.data.own_classes import are_known, own_classes
from zoo.data.sources import read_rows
from zoo.models.sources import layer_source_of
from zoo.training.recipe import TrainingRecipe
from zoo.training.step import Snapshot


def trained_card(origin: Card, recipe: TrainingRecipe, data: DataOptions, name: str | None = None) -> Card:
    """The card of what the run will make: the data's classes, and no claims."""
    if name is not None and not re.fullmatch(NAME_PATTERN, name):
        raise ZooError(f"--name takes up to 100 letters, digits and _.- with a letter or digit first, not {name!r}")
    vocabulary = Vocabulary(origin.class_table)
    rows = read_rows(data, vocabulary, origin.recipe.is_video)
    classes = origin.classes
    if recipe.head == "new" or (recipe.head == "auto" and not are_known(rows, vocabulary)):
        classes = tuple(own_classes(rows))
        if len(classes) < 2:
            found = f"one class, {classes[0]!r}" if classes else "no labels"
            raise DataError(f"{rows.source} has {found}, and training needs at least two classes")
    changes = {
        "name": trained_name(origin) if name is None else name,
        "description": f"{origin.name}, trained on {Path(data.path).absolute().name}",
        "classes": classes,
        "recipe": with_size(origin.recipe, recipe.size),
        "accuracy": None,
        "known_answer": None,
        "scheme": None,
    }
    return origin.model_copy(update=changes)


def trained_name(origin: Card) -> str:
    return f"{origin.name.removesuffix('.trained')[:90]}.trained"


def with_size(preprocessing: Recipe, crop: int | None) -> Recipe:
    """Another crop keeps the same share of the picture."""
    return preprocessing if crop is None else preprocessing.scaled_to(crop)


def suited_to(card: Card, recipe: TrainingRecipe) -> TrainingRecipe:
    """A network that the zoo has not built brings its own dropout and layout."""
    if layer_source_of(card).takes_training_options:
        return recipe
    if recipe.dropout or recipe.layout != "NCHW":
        raise ZooError(f"dropout and layout are for built-in architectures: {card.name} has its own")
    return recipe.model_copy(update={"dropout": 0.0})


def first_snapshot(
    origin: Card, card: Card, recipe: TrainingRecipe, weights: Path | None, progress: Progress
) -> Snapshot:
    """The weights with which the trained `card` starts: random ones, or those of `origin`, perhaps under a new head."""
    for pattern in recipe.unclipped:
        if not fnmatch.filter(layer_source_of(card).blueprint.shapes, pattern):
            raise ZooError(f"unclipped: no parameter's canonical name matches {pattern!r}")
    if recipe.from_scratch:
        if weights is not None:
            raise ZooError("--from-scratch takes no --weights")
        return Snapshot(layer_source_of(card.model_copy(update={"scheme": origin.scheme})).fresh_weights(recipe.seed))
    new_head = card.classes != origin.classes or recipe.head == "new"
    new_classes = len(card.class_table) if new_head else None
    source = layer_source_of(origin)
    return Snapshot(source.load_weights(weights, new_classes=new_classes, seed=recipe.seed, progress=progress))
