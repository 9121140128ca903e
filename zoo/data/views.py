"""Which part of a file a model gets to see: the recipe's centre, or a random one for training."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.recipe import Recipe

_CLIP_SCALES = (1.0, 0.875, 0.75, 0.66)


class View(Protocol):
    def region(self, width: int, height: int) -> Array:
        """[[top, left], [bottom, right]] in pixels. With left beyond right, the picture is mirrored."""

    def frames(self, count: int) -> list[int]:
        """Which of a clip's frames."""


@dataclass(frozen=True)
class CentreView:
    recipe: Recipe

    def region(self, width: int, height: int) -> Array:
        resized_width, resized_height = self.recipe.resized(width, height)
        left, top = self.recipe.corner(resized_width, resized_height)
        corners = np.array([[top, left], [top + self.recipe.crop, left + self.recipe.crop]])
        return np.asarray(corners * (height / resized_height, width / resized_width), np.float32)

    def frames(self, count: int) -> list[int]:
        return self.recipe.frame_numbers(count)


@dataclass(frozen=True)
class RandomView:
    """Inception's random resized crop for a picture; TSN's multi-scale crop and a frame per segment for a clip.

    All is drawn from `seed`, so a resumed run sees what an unbroken one would have seen.
    """

    recipe: Recipe
    seed: tuple[int, ...]
    min_area: float = 0.08
    flip: bool = True

    def region(self, width: int, height: int) -> Array:
        random = np.random.default_rng((*self.seed, 0))
        wide, high = (
            self._clip_size(random, min(width, height)) if self.recipe.frames else self._size(random, width, height)
        )
        top, left = random.uniform(0, height - high), random.uniform(0, width - wide)
        sides = (left + wide, left) if self.flip and random.random() < 0.5 else (left, left + wide)
        return np.array([[top, sides[0]], [top + high, sides[1]]], np.float32)

    def frames(self, count: int) -> list[int]:
        wanted = self.recipe.frames or 1
        offsets = np.random.default_rng((*self.seed, 1)).random(wanted)
        return [int(count * (segment + offset) / wanted) for segment, offset in enumerate(offsets)]

    def _size(self, random: np.random.Generator, width: int, height: int) -> tuple[float, float]:
        for _ in range(10):
            area, aspect = width * height * random.uniform(self.min_area, 1), (4 / 3) ** random.uniform(-1, 1)
            wide, high = math.sqrt(area * aspect), math.sqrt(area / aspect)
            if 1 <= wide <= width and 1 <= high <= height:
                return wide, high
        return min(width, height * 4 / 3), min(height, width * 4 / 3)

    def _clip_size(self, random: np.random.Generator, short: int) -> tuple[float, float]:
        pairs = [(a, b) for i, a in enumerate(_CLIP_SCALES) for j, b in enumerate(_CLIP_SCALES) if abs(i - j) <= 1]
        wide, high = pairs[random.integers(len(pairs))]
        return short * wide, short * high


def decode_window(region: Array, crop: int, width: int, height: int) -> Array:
    """The whole pixels that resizing `region` reads: the region and the reach of the widest filter."""
    (top, left), (bottom, right) = region.tolist()
    left, right = min(left, right), max(left, right)
    margin = math.ceil(2 * max(1.0, (bottom - top) / crop, (right - left) / crop)) + 1
    start = max(int(top) - margin, 0), max(int(left) - margin, 0)
    return np.array([start, (min(math.ceil(bottom) + margin, height), min(math.ceil(right) + margin, width))], np.int32)
