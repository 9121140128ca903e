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
    if not card.recipe.is_video:
        return smoke_photos(card)
    clips = []
    for photo in list(LABELS)[:2]:
        frames = panning(decode_image(_photos_folder() / photo), count=30, width=340, height=256)
        clip = write_clip(scratch / f"{Path(photo).stem}.mp4", frames)
        clips.append(clip.name)
    return _unlabelled(scratch, clips, f"{_NOTICE}; its clips pan across photos")


def smoke_photos(card: Card) -> Dataset:
    if not knows_the_smoke_photos(card):
        return _unlabelled(_photos_folder(), list(LABELS), _NOTICE)
    labels = np.array(list(LABELS.values()))
    return Dataset(_photos_folder(), list(LABELS), labels, notes=(f"{_NOTICE}; its photos are model-labelled",))


def knows_the_smoke_photos(card: Card) -> bool:
    return card.classes == "imagenet-1k" and not card.recipe.is_video


def _photos_folder() -> Path:
    package = importlib.util.find_spec("skimage")
    if package is None or package.origin is None:
        raise MissingPackageError("scikit-image")
    return Path(package.origin).with_name("data")


def _unlabelled(root: Path, files: list[str], note: str) -> Dataset:
    return Dataset(root, files, np.full(len(files), NO_LABEL), notes=(note,))
