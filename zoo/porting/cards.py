"""The card of a ported image classifier, with the recipe of its own preprocessor."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import ValidationError

from checkpoints.card import CARD_FILE, Card, Source, save_card, usable_name
from checkpoints.classes import table_or_names
from checkpoints.network import EXPORT, Network
from checkpoints.recipe import Recipe
from zoo.data.pictures import prepare
from zoo.data.synthetic import photo_like
from zoo.porting.preprocessors import run_preprocessor
from zoo.porting.sources import PortSource

_TRIAL_SIZES = ((500, 335), (301, 427), (640, 479))
_TOLERANCE = 1e-4


def write_card(source: PortSource, module: Any, sample_shape: tuple[int, ...], export: Path, onednn: bool) -> None:
    """Only for a Hugging Face classifier of images whose preprocessor a recipe reproduces to the pixel.

    `sample_shape` is that of the export's input, without the batch.
    """
    if source.kind != "hub" or not type(module).__name__.endswith("ForImageClassification"):
        return
    config = module.config
    names = tuple(str(config.id2label[index]) for index in range(config.num_labels))
    recipe = _recipe_of(source.location, sample_shape)
    if recipe is None or len(names) < 2 or config.problem_type not in (None, "single_label_classification"):
        return
    card = Card(
        name=usable_name(source.slug),
        description=f"{source.name}, ported from PyTorch",
        classes=table_or_names(names),
        source=Source(path=Path()),
        network=Network(architecture=EXPORT, onednn=None if onednn else False),
        recipe=recipe,
    )
    save_card(card, export / CARD_FILE)


def _recipe_of(location: str, sample_shape: tuple[int, ...]) -> Recipe | None:
    """Each preprocessor reads its sizes in a way of its own, so the usual ways are tried against it."""
    random = np.random.default_rng(0)
    pictures = [photo_like(random, *size).clip(0, 255).astype(np.uint8) for size in _TRIAL_SIZES]
    expected = run_preprocessor(location, [Image.fromarray(each) for each in pictures])
    if expected is None:
        return None
    if sample_shape[0] != 3 or any(each.shape != sample_shape for each in expected.inputs):
        return None
    for recipe in _candidates(expected.settings, sample_shape):
        if all(
            np.allclose(prepare(each, recipe), wanted, atol=_TOLERANCE)
            for each, wanted in zip(pictures, expected.inputs, strict=True)
        ):
            return recipe
    return None


def _candidates(settings: dict[str, Any], shape: tuple[int, ...]) -> Iterator[Recipe]:
    _, height, width = shape
    normalises = settings.get("do_normalize", False)
    common = {
        "filter": f"pillow-{Image.Resampling(settings.get('resample', Image.Resampling.BILINEAR)).name.lower()}",
        "crop_origin": "floor",
        "divisor": round(1 / settings["rescale_factor"], 6) if settings.get("do_rescale") else 1,
        "mean": settings["image_mean"] if normalises else (0, 0, 0),
        "std": settings["image_std"] if normalises else (1, 1, 1),
    }
    size = settings.get("size") or {}
    resizes = [size.get("shortest_edge"), (size.get("width"), size.get("height")), (width, height)]
    if share := settings.get("crop_pct"):
        resizes.append(int(min(width, height) / share))
    for resize in resizes:
        crop = "none" if resize == (width, height) else (width, height)
        try:
            yield Recipe.model_validate({**common, "resize": resize, "crop": crop})
        except ValidationError:
            continue
