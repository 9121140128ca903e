"""The state in which a run starts: from a card and the data's classes, or from its own folder."""

from collections.abc import Mapping
from contextlib import suppress
from fnmatch import filter as matching
from pathlib import Path

from checkpoints.card import Card
from checkpoints.classes import Classes
from checkpoints.errors import ZooError
from checkpoints.loading import load_weights
from checkpoints.progress import Progress
from checkpoints.weights import fresh_weights
from zoo.data.dataset import Dataset, label_names, read_dataset
from zoo.data.labels import Vocabulary
from zoo.data.media import DataError
from zoo.training.recipe import TrainingRecipe
from zoo.training.state import State
from zoo.training.step import Snapshot


def trained_card(card: Card, recipe: TrainingRecipe, data: Path, labels: Path | None) -> Card:
    """The card of what the run will make: the data's classes, and no claims."""
    names, classes = label_names(data, labels, card.recipe.frames is not None), card.classes
    if recipe.head == "new" or (recipe.head == "auto" and not _are_known(names, card.class_table)):
        if len(names) < 2:
            raise DataError(f"{data} has one class, {names[0]!r}, and training needs at least two")
        classes = tuple(names)
    sizes = (
        {"crop": recipe.size, "resize": round(card.recipe.resize * recipe.size / card.recipe.crop)}
        if recipe.size
        else {}
    )
    changes = {
        "name": f"{card.name.removesuffix('.trained')[:90]}.trained",
        "description": f"{card.name}, trained on {data.absolute().name}",
        "classes": classes,
        "recipe": card.recipe.model_copy(update=sizes),
    }
    return card.model_copy(update=changes | dict.fromkeys(("accuracy", "known_answer", "scheme")))


def _are_known(names: list[str], classes: Classes) -> bool:
    """Bare numbers are the card's only if they span its classes: folders 0 to 9 are digits, not ImageNet's fish."""
    if all(map(str.isdecimal, names)) and not set(names) <= set(classes.names):
        return len(classes) - 1 <= max(map(int, names)) <= len(classes)
    with suppress(DataError):
        return all(map(Vocabulary(classes).candidates, names))
    return False


def read_for(card: Card, data: Path, labels: Path | None) -> Dataset:
    return read_dataset(data, card.class_table, video=card.recipe.frames is not None, labels=labels)


def first_snapshot(
    origin: Card, card: Card, recipe: TrainingRecipe, weights: Path | None, progress: Progress
) -> Snapshot:
    if unmatched := [pattern for pattern in recipe.unclipped if not matching(card.topology.shapes, pattern)]:
        raise ZooError(f"unclipped: no parameter's fluid name matches {unmatched[0]!r}")
    if recipe.from_scratch:
        if weights is not None:
            raise ZooError("--from-scratch takes no --weights")
        return Snapshot(fresh_weights(card.topology, recipe.seed, origin.scheme))
    count = len(card.class_table) if card.classes != origin.classes or recipe.head == "new" else None
    return Snapshot(load_weights(origin, weights, new_classes=count, seed=recipe.seed, progress=progress))


def resumed_recipe(
    state: State, given: Mapping[str, object], data: str, processes: int, folder: Path
) -> TrainingRecipe:
    """The stored recipe. Only the length of a run may change."""
    length = {key: value for key, value in given.items() if key in ("steps", "epochs")}
    changed = [key for key, value in given.items() if key not in length and value != getattr(state.recipe, key)]
    changed += ["data"] * (data != state.data) + ["number of processes"] * (processes != state.processes)
    if changed:
        raise ZooError(
            f"the run in {folder} has another {', '.join(changed)}: repeat its command, or choose another --out"
        )
    return state.recipe.model_copy(update={"steps": None} | length if length else {})
