"""The usual causes of lost accuracy, each as a change to try."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.classes import Classes
from checkpoints.recipe import Recipe

FIELDS = {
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
class Suspect:
    cause: str
    remedy: str
    recipe: Recipe
    backwards: bool = False
    """Play clips backwards, which to a TSM is the same as shifting the other way."""


def changing(cause: str, recipe: Recipe, changes: Mapping[str, object]) -> Suspect:
    changes = {key: value for key, value in changes.items() if getattr(recipe, key) != value}
    settings = ", ".join(f"{key} = {_toml(value)}" for key, value in changes.items())
    return Suspect(cause, f"set {settings} in the card's recipe", recipe.model_copy(update=changes))


def _toml(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(f'{number:g}' for number in value)}]"
    return f'"{value}"' if isinstance(value, str) else str(value)


def usual_suspects(recipe: Recipe) -> list[Suspect]:
    changes: list[tuple[str, Mapping[str, object]]] = [
        ("channel order", {"channels": "bgr" if recipe.channels == "rgb" else "rgb"}),
        *(("scaling", {"divisor": divisor}) for divisor in (255.0, 1.0)),
        *(("mean and std", {"divisor": 255.0, "mean": mean, "std": std}) for mean, std in _NORMALISATIONS),
        *(("resize filter", {"filter": name}) for name in ("pillow-bilinear", "pillow-bicubic", "opencv-linear")),
        *(("crop", {"resize": int(recipe.crop / share), "long_side": "truncate"}) for share in (0.875, 0.95)),
        ("crop", {"resize": recipe.crop, "long_side": "square"}),
        ("crop", {"crop": 224, "resize": 256, "long_side": "truncate"}),
    ]
    if recipe.frames:
        changes.append(("frame sampling", {"sampling": "fluid" if recipe.sampling != "fluid" else "paddlevideo"}))
    found: dict[Recipe, Suspect] = {}
    for cause, change in changes:
        suspect = changing(cause, recipe, change)
        found.setdefault(suspect.recipe, suspect)
    found.pop(recipe, None)
    remedy = "these weights shift the other way, as PyTorch's TSM does: convert them from their mmaction2 names"
    return [*found.values(), *([Suspect("shift direction", remedy, recipe, backwards=True)] if recipe.frames else [])]


def differences(recipe: Recipe, other: Recipe) -> list[Suspect]:
    """Each way in which `other` differs by itself, and then all of them at once."""
    values = other.model_dump()
    each = [changing(cause, recipe, {key: values[key] for key in keys}) for cause, keys in FIELDS.items()]
    each = [suspect for suspect in each if suspect.recipe != recipe]
    return each + ([changing(", ".join(s.cause for s in each), recipe, values)] if len(each) > 1 else [])


def relabellings(labels: Array, predictions: Array, classes: Classes) -> Iterator[tuple[str, str, Array]]:
    """Other readings of the labels: the cause, its remedy, and the labels so read."""
    count = len(classes)
    yield "labels shifted by one", "the labels count from 1: pass --numbering one-based", labels - 1
    yield "labels shifted by one", "each label is one too low: add 1, or drop --numbering one-based", labels + 1
    orders = {
        "they number the classes by the alphabet: list them so in a file for --classes": np.argsort(
            [classes.label(index).lower() for index in range(count)], kind="stable"
        ),
        "they number folders sorted as text (0, 1, 10, ...): use the folders' own names": np.argsort(
            [str(index) for index in range(count)]
        ),
    }
    if classes.devkit_ids:
        devkit = np.argsort(classes.devkit_ids)
        orders["they are the development kit's: pass --numbering devkit"] = np.roll(devkit, 1)
        orders["they are the development kit's, counted from 0: add 1 and pass --numbering devkit"] = devkit
    for remedy, order in orders.items():
        yield "labels in another order", remedy, order[labels]
    # Any other order: a label means the class that the model gives it most often, and at least twice.
    pairs, together = np.unique(np.stack([labels, predictions], 1), axis=0, return_counts=True)
    meaning = {
        int(pairs[row, 0]): int(pairs[row, 1]) for row in np.argsort(together, kind="stable") if together[row] > 1
    }
    if len(set(meaning.values())) >= max(2, 0.9 * len(meaning)):  # a broken model calls everything the same
        examples = ", ".join(f"{label} means {index}" for label, index in sorted(meaning.items())[:3])
        read = np.array([meaning.get(label, -2) for label in labels.tolist()])
        yield "labels in another order", f"{examples}, and so on: name the classes in a file for --classes", read
