"""The usual causes of lost accuracy, each as a correction to try."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.classes import Classes
from checkpoints.recipe import Recipe

_FIELDS_BY_CAUSE = {
    "channel order": ("channels",),
    "scaling": ("divisor",),
    "mean and std": ("mean", "std"),
    "resize filter": ("filter",),
    "crop": ("resize", "long_side", "crop", "crop_origin"),
    "frame sampling": ("frames", "sampling"),
}
_IMAGENET = Recipe()
_NORMALISATIONS = (
    (_IMAGENET.mean, _IMAGENET.std),
    ((0.5,) * 3, (0.5,) * 3),
    ((0.0,) * 3, (1.0,) * 3),
    (_IMAGENET.mean, (1.0,) * 3),
    (_IMAGENET.mean, (1 / 255,) * 3),  # Caffe: the mean is taken from 0 to 255, and nothing is divided
)


@dataclass(frozen=True)
class Correction:
    """A way to prepare the input that would undo one cause."""

    cause: str
    remedy: str
    recipe: Recipe
    backwards: bool = False
    """Play clips backwards, which to a temporal shift is the same as shifting the other way."""


class Relabelling(NamedTuple):
    """Another reading of the data's labels."""

    cause: str
    remedy: str
    labels: Array


def _changing(cause: str, recipe: Recipe, changes: Mapping[str, object]) -> Correction:
    changes = {key: value for key, value in changes.items() if getattr(recipe, key) != value}
    settings = ", ".join(f"{key} = {_toml(value)}" for key, value in changes.items())
    return Correction(cause, f"set {settings} in the card's recipe", recipe.model_copy(update=changes))


def _toml(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(f'{number:g}' for number in value)}]"
    return f'"{value}"' if isinstance(value, str) else str(value)


def usual_corrections(recipe: Recipe) -> list[Correction]:
    """The simplest come first."""
    changes: list[tuple[str, Mapping[str, object]]] = [
        ("channel order", {"channels": "bgr" if recipe.channels == "rgb" else "rgb"}),
        *(("scaling", {"divisor": divisor}) for divisor in (255.0, 1.0)),
        *(("mean and std", {"divisor": 255.0, "mean": mean, "std": std}) for mean, std in _NORMALISATIONS),
        *(("resize filter", {"filter": name}) for name in ("pillow-bilinear", "pillow-bicubic", "opencv-linear")),
        *(("crop", change) for change in _other_crops(recipe)),
        ("crop", {"crop": 224, "resize": 256, "long_side": "truncate"}),
    ]
    if recipe.frames:
        changes.append(("frame sampling", {"sampling": "fluid" if recipe.sampling != "fluid" else "paddlevideo"}))
    by_recipe: dict[Recipe, Correction] = {}
    for cause, change in changes:
        correction = _changing(cause, recipe, change)
        if correction.recipe != recipe:
            by_recipe.setdefault(correction.recipe, correction)
    corrections = list(by_recipe.values())
    if recipe.frames:
        remedy = "these weights shift in time the other way, as PyTorch's do: convert them from their mmaction2 names"
        corrections.append(Correction("shift direction", remedy, recipe, backwards=True))
    return corrections


def _other_crops(recipe: Recipe) -> list[Mapping[str, object]]:
    """For the same input: the usual shares of the picture, and all of it."""
    width, height = recipe.size
    crop = width if width == height else recipe.size
    centres = [
        {"crop": crop, "resize": int(max(width, height) / share), "long_side": "truncate"} for share in (0.875, 0.95)
    ]
    whole = {"resize": crop, "long_side": "square"} if width == height else {"resize": crop}
    return [*centres, whole]


def corrections_towards(recipe: Recipe, other: Recipe) -> list[Correction]:
    """Each way in which `other` differs by itself, and then all of them at once."""
    values = other.model_dump()
    corrections = []
    for cause, fields in _FIELDS_BY_CAUSE.items():
        correction = _changing(cause, recipe, {field: values[field] for field in fields})
        if correction.recipe != recipe:
            corrections.append(correction)
    if len(corrections) > 1:
        causes = ", ".join(correction.cause for correction in corrections)
        corrections.append(_changing(causes, recipe, values))
    return corrections


def relabellings(labels: Array, predictions: Array, classes: Classes) -> Iterator[Relabelling]:
    shifted, reordered = "labels shifted by one", "labels in another order"
    yield Relabelling(shifted, "the labels count from 1: pass --numbering one-based", labels - 1)
    yield Relabelling(shifted, "each label is one too low: add 1, or drop --numbering one-based", labels + 1)
    for remedy, order in _known_orders(classes):
        yield Relabelling(reordered, remedy, order[labels])
    if meaning := _apparent_order(labels, predictions):
        examples = ", ".join(f"{label} means {index}" for label, index in sorted(meaning.items())[:3])
        never_predicted = -2
        yield Relabelling(
            reordered,
            f"{examples}, and so on: name the classes in a file for --classes",
            np.array([meaning.get(label, never_predicted) for label in labels.tolist()]),
        )


def _known_orders(classes: Classes) -> Iterator[tuple[str, Array]]:
    """The orders in which people number classes: the remedy, and the class that each number then means."""
    indices = range(len(classes))
    alphabetical = np.argsort([classes.label(index).lower() for index in indices], kind="stable")
    yield "they number the classes by the alphabet: list them so in a file for --classes", alphabetical
    as_text = np.argsort([str(index) for index in indices])
    yield "they number folders sorted as text (0, 1, 10, ...): use the folders' own names", as_text
    if classes.devkit_ids:
        devkit = np.argsort(classes.devkit_ids)
        yield "they are the development kit's: pass --numbering devkit", np.roll(devkit, 1)
        yield "they are the development kit's, counted from 0: add 1 and pass --numbering devkit", devkit


def _apparent_order(labels: Array, predictions: Array) -> dict[int, int]:
    """Each label as the class that the model gives it most often, and at least twice. Empty if that is no order."""
    pairs, counts = np.unique(np.stack([labels, predictions], 1), axis=0, return_counts=True)
    rarest_first = np.argsort(counts, kind="stable")
    meaning = {int(pairs[row, 0]): int(pairs[row, 1]) for row in rarest_first if counts[row] > 1}
    # A broken model calls everything the same.
    is_one_to_one = len(set(meaning.values())) >= max(2, 0.9 * len(meaning))
    return meaning if is_one_to_one else {}
