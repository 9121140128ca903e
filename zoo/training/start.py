"""The state in which a run starts: from a card and the data's classes, or from its own folder."""

import fnmatch
from collections.abc import Mapping
from pathlib import Path

from checkpoints.card import Card
from checkpoints.classes import Classes
from checkpoints.errors import ZooError
from checkpoints.loading import load_weights
from checkpoints.progress import Progress
from checkpoints.recipe import Recipe
from checkpoints.weights import fresh_weights
from zoo.data.dataset import label_names
from zoo.data.labels import Vocabulary
from zoo.data.media import DataError
from zoo.data.options import DataOptions
from zoo.training.recipe import TrainingRecipe
from zoo.training.state import State
from zoo.training.step import Snapshot

_LENGTH_KEYS = ("steps", "epochs")


def trained_card(origin: Card, recipe: TrainingRecipe, data: DataOptions) -> Card:
    """The card of what the run will make: the data's classes, and no claims."""
    path = Path(data.path)
    labels = Path(data.labels) if data.labels else None
    names = label_names(path, labels, origin.recipe.is_video)
    classes = origin.classes
    if recipe.head == "new" or (recipe.head == "auto" and not _are_known(names, origin.class_table)):
        if len(names) < 2:
            raise DataError(f"{path} has one class, {names[0]!r}, and training needs at least two")
        classes = tuple(names)
    changes = {
        "name": f"{origin.name.removesuffix('.trained')[:90]}.trained",
        "description": f"{origin.name}, trained on {path.absolute().name}",
        "classes": classes,
        "recipe": _with_crop(origin.recipe, recipe.size) if recipe.size else origin.recipe,
        "accuracy": None,
        "known_answer": None,
        "scheme": None,
    }
    return origin.model_copy(update=changes)


def _are_known(names: list[str], classes: Classes) -> bool:
    """Bare numbers are the card's only if they span its classes: folders 0 to 9 are digits, not ImageNet's fish."""
    if all(name.isdecimal() for name in names) and not set(names) <= set(classes.names):
        highest = max(int(name) for name in names)
        return highest in (len(classes) - 1, len(classes))  # counted from 0, or from 1
    vocabulary = Vocabulary(classes)
    try:
        return all(vocabulary.candidates(name) for name in names)
    except DataError:
        return False


def _with_crop(preprocessing: Recipe, crop: int) -> Recipe:
    """The crop keeps the same share of the picture."""
    resize = round(preprocessing.resize * crop / preprocessing.crop)
    return preprocessing.model_copy(update={"crop": crop, "resize": resize})


def first_snapshot(
    origin: Card, card: Card, recipe: TrainingRecipe, weights: Path | None, progress: Progress
) -> Snapshot:
    """The weights with which the trained `card` starts: random ones, or those of `origin`, perhaps under a new head."""
    for pattern in recipe.unclipped:
        if not fnmatch.filter(card.topology.shapes, pattern):
            raise ZooError(f"unclipped: no parameter's fluid name matches {pattern!r}")
    if recipe.from_scratch:
        if weights is not None:
            raise ZooError("--from-scratch takes no --weights")
        return Snapshot(fresh_weights(card.topology, recipe.seed, origin.scheme))
    new_head = card.classes != origin.classes or recipe.head == "new"
    new_classes = len(card.class_table) if new_head else None
    return Snapshot(load_weights(origin, weights, new_classes=new_classes, seed=recipe.seed, progress=progress))


def resumed_recipe(
    stored: State, given: Mapping[str, object], data_digest: str, processes: int, folder: Path
) -> TrainingRecipe:
    """The stored recipe. Of the `given` keys, only those for the length of the run may differ from it."""
    length = {key: value for key, value in given.items() if key in _LENGTH_KEYS}
    changed = [key for key, value in given.items() if key not in length and value != getattr(stored.recipe, key)]
    if data_digest != stored.data:
        changed.append("data")
    if processes != stored.processes:
        changed.append("number of processes")
    if changed:
        raise ZooError(
            f"the run in {folder} has another {', '.join(changed)}: repeat its command, or choose another --out"
        )
    if not length:
        return stored.recipe
    # The stored steps would hide newly given epochs.
    return stored.recipe.model_copy(update={"steps": None, **length})
