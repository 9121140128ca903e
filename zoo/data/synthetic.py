"""Seeded inputs that cost as much to decode as real ones."""

from pathlib import Path

import numpy as np
from PIL import Image

from checkpoints.checkpoint import Array
from checkpoints.recipe import Recipe

_IMAGENET_SIZES = (
    (500, 375),
    (500, 375),
    (500, 333),
    (375, 500),
    (500, 334),
    (333, 500),
    (640, 480),
    (400, 300),
)


def photo_like(random: np.random.Generator, width: int, height: int) -> Array:
    """Noise with detail at every scale and less of it in colour than in brightness, as a photo has."""
    picture = np.full((height, width, 3), 120, np.float32)
    for cell in (128, 64, 32, 16, 8, 4, 2, 1):
        shape = (height // cell + 2, width // cell + 2)
        noise = random.normal(0, 1, (*shape, 1)) + random.normal(0, 0.3, (*shape, 3))
        coarse = Image.fromarray(np.clip(128 + 32 * noise, 0, 255).astype(np.uint8))
        layer = np.asarray(coarse.resize((width, height), Image.Resampling.BILINEAR), np.float32)
        picture += (layer - 128) * (0.3 * cell**0.25)
    return picture.clip(0, 255).astype(np.uint8)


def write_photos(folder: Path, count: int, seed: int = 0) -> list[Path]:
    """JPEG files of ImageNet's usual dimensions and roughly its file size."""
    random = np.random.default_rng(seed)
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"{number:05d}.jpg" for number in range(count)]
    for number, file in enumerate(files):
        pixels = photo_like(random, *_IMAGENET_SIZES[number % len(_IMAGENET_SIZES)])
        Image.fromarray(pixels).save(file, quality=96, subsampling=0 if number % 4 else 2)
    return files


def write_samples(folder: Path, recipe: Recipe) -> list[Path]:
    """Enough files of the kind that `recipe` takes to time a loader on."""
    return write_photos(folder, 16)
