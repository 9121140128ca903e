"""Input pipelines without DALI, written as their users write them: the baselines of the benchmarks."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from checkpoints.checkpoint import Array
from checkpoints.recipe import Recipe
from serving.paddle_import import import_paddle
from zoo.data.views import RandomView

_FILTERS = {"pillow-bicubic": (Image.Resampling.BICUBIC, cv2.INTER_CUBIC)}
_LINEAR = (Image.Resampling.BILINEAR, cv2.INTER_LINEAR)


def decode_all_then_pick(path: Path, choose: Callable[[int], list[int]]) -> list[Array]:
    """What TSM's original reader does."""
    capture, frames = cv2.VideoCapture(str(path)), []
    while (read := capture.read())[0]:
        frames.append(read[1])
    return [frames[number][..., ::-1] for number in choose(len(frames))]


@dataclass(frozen=True)
class Samples:
    """The files as prepared samples, by Pillow or by OpenCV. In training, sample N takes the crop of seed N."""

    files: Sequence[Path]
    recipe: Recipe
    training: bool
    library: str = "pillow"

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> Array:
        path, view = self.files[index], RandomView(self.recipe, (index,))
        if self.recipe.frames:
            frames = decode_all_then_pick(path, view.frames if self.training else self.recipe.frame_numbers)
            return np.stack([self._planes(self._pillow(Image.fromarray(frame), view)) for frame in frames])
        if self.library == "opencv":
            return self._planes(self._opencv(cv2.imread(str(path)), view))
        with Image.open(path) as image:
            ImageOps.exif_transpose(image, in_place=True)
            return self._planes(self._pillow(image if image.mode == "RGB" else image.convert("RGB"), view))

    def _pillow(self, image: Image.Image, view: RandomView) -> Array:
        crop, resample = self.recipe.crop, _FILTERS.get(self.recipe.filter, _LINEAR)[0]
        if self.training:
            (top, left), (bottom, right) = view.region(*image.size).tolist()
            box = min(left, right), top, min(max(left, right), image.width), min(bottom, image.height)
            return np.asarray(image.resize((crop, crop), resample, box))[:, :: 1 if left < right else -1]
        left, top = self.recipe.corner(*(size := self.recipe.resized(*image.size)))
        return np.asarray(image.resize(size, resample))[top : top + crop, left : left + crop]

    def _opencv(self, pixels: Array, view: RandomView) -> Array:
        crop, interpolation = self.recipe.crop, _FILTERS.get(self.recipe.filter, _LINEAR)[1]
        if self.training:
            (top, left), (bottom, right) = view.region(*pixels.shape[1::-1]).round().astype(int).tolist()
            kept = cv2.resize(
                pixels[top:bottom, min(left, right) : max(left, right)], (crop, crop), interpolation=interpolation
            )
            return np.asarray(kept[:, :: 1 if left < right else -1, ::-1])
        left, top = self.recipe.corner(*(size := self.recipe.resized(*pixels.shape[1::-1])))
        return np.asarray(
            cv2.resize(pixels, size, interpolation=interpolation)[top : top + crop, left : left + crop, ::-1]
        )

    def _planes(self, pixels: Array) -> Array:
        planes = np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32)
        planes -= np.array(self.recipe.mean, np.float32)[:, None, None] * np.float32(self.recipe.divisor)
        planes *= 1 / (np.array(self.recipe.std, np.float32)[:, None, None] * np.float32(self.recipe.divisor))
        return planes


def threaded(samples: Samples, batch_size: int, threads: int, stack: ExitStack) -> Callable[[], Any]:
    """One pass over the samples, which returns its last batch as a Paddle tensor."""
    paddle, pool = import_paddle(), stack.enter_context(ThreadPoolExecutor(threads))
    cv2.setNumThreads(1)

    def one_pass() -> Any:
        rows = pool.map(samples.__getitem__, range(len(samples)))
        for _ in range(len(samples) // batch_size):
            batch = paddle.to_tensor(np.stack([next(rows) for _ in range(batch_size)]))
        return batch

    return one_pass


def data_loader(samples: Samples, batch_size: int, threads: int, passes: int = 1_000_000) -> Callable[[], Any]:
    """The same through paddle.io.DataLoader. It runs on from pass to pass, so its workers start only once."""
    io = import_paddle().io
    cv2.setNumThreads(1)
    dataset = type("Files", (io.Dataset,), {"__len__": lambda _: len(samples), "__getitem__": lambda _, n: samples[n]})
    batches = [list(range(start, start + batch_size)) for start in range(0, len(samples), batch_size)]
    endless = {"__init__": lambda _: None, "__iter__": lambda _: (batch for _ in range(passes) for batch in batches)}
    sampler = type("Endless", (io.BatchSampler,), endless | {"__len__": lambda _: passes * len(batches)})
    stream = iter(io.DataLoader(dataset(), batch_sampler=sampler(), num_workers=threads))

    def one_pass() -> Any:
        for _ in batches:
            batch = next(stream)
        return batch[0] if isinstance(batch, list) else batch

    return one_pass
