"""A few public-domain photos from scikit-image, for a first look when there is no data set."""

import importlib.util
from pathlib import Path

import numpy as np

from checkpoints.card import Card
from serving.errors import MissingPackageError
from zoo.data.dataset import Dataset
from zoo.data.pictures import decode_image
from zoo.data.synthetic import panning, write_clip

# ImageNet indices, model-labelled: they show that the path works, and measure nothing.
LABELS = {"chelsea.png": 285, "coffee.png": 967, "camera.png": 872, "astronaut.png": 812, "rocket.jpg": 657}
NO_LABEL = -1
_NOTICE = "this is a smoke sample and no accuracy figure (pass --data for one)"


def smoke_sample(card: Card, scratch: Path) -> Dataset:
    package = importlib.util.find_spec("skimage")
    if package is None or package.origin is None:
        raise MissingPackageError("scikit-image")
    photos = Path(package.origin).with_name("data")
    if card.recipe.frames is not None:
        clips = [f"{Path(name).stem}.mp4" for name in list(LABELS)[:2]]
        for clip, name in zip(clips, LABELS, strict=False):
            write_clip(scratch / clip, panning(decode_image(photos / name), 30, 340, 256))
        return Dataset(scratch, clips, np.full(len(clips), NO_LABEL), (f"{_NOTICE}; its clips pan across photos",))
    if card.classes == "imagenet-1k":
        return Dataset(
            photos,
            list(LABELS),
            np.array(list(LABELS.values())),
            (f"{_NOTICE}; its photos are model-labelled",),
        )
    return Dataset(photos, list(LABELS), np.full(len(LABELS), NO_LABEL), (_NOTICE,))
