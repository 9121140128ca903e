"""Input pipelines without DALI, written as their users write them: the baselines of the benchmarks."""

from collections.abc import Callable, Iterator, Sequence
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

_PASSES = 1_000_000


def decode_all_then_pick(path: Path, choose: Callable[[int], list[int]]) -> list[Array]:
    """What TSM's original reader does."""
    capture = cv2.VideoCapture(str(path))
    frames = []
    while True:
        has_frame, frame = capture.read()
        if not has_frame:
            break
        frames.append(frame)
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
        path = self.files[index]
        view = RandomView(self.recipe, (index,))
        if self.recipe.frames:
            frames = decode_all_then_pick(path, view.frames if self.training else self.recipe.frame_numbers)
            return np.stack([self._planes(self._pillow(Image.fromarray(frame), view)) for frame in frames])
        if self.library == "opencv":
            return self._planes(self._opencv(cv2.imread(str(path)), view))
        with Image.open(path) as image:
            ImageOps.exif_transpose(image, in_place=True)
            return self._planes(self._pillow(image if image.mode == "RGB" else image.convert("RGB"), view))

    def _pillow(self, image: Image.Image, view: RandomView) -> Array:
        resample = Image.Resampling.BICUBIC if self._is_cubic else Image.Resampling.BILINEAR
        if self.training:
            (top, left), (bottom, right) = view.region(*image.size).tolist()
            box = min(left, right), top, min(max(left, right), image.width), min(bottom, image.height)
            kept = np.asarray(image.resize(self.recipe.size, resample, box))
            return kept if left < right else kept[:, ::-1]
        return self._centre(np.asarray(image.resize(self.recipe.resized(*image.size), resample)))

    def _opencv(self, bgr: Array, view: RandomView) -> Array:
        interpolation = cv2.INTER_CUBIC if self._is_cubic else cv2.INTER_LINEAR
        height, width, _ = bgr.shape
        if self.training:
            (top, left), (bottom, right) = view.region(width, height).round().astype(int).tolist()
            region = bgr[top:bottom, min(left, right) : max(left, right)]
            kept = cv2.resize(region, self.recipe.size, interpolation=interpolation)
            kept = kept if left < right else kept[:, ::-1]
        else:
            kept = self._centre(cv2.resize(bgr, self.recipe.resized(width, height), interpolation=interpolation))
        return np.asarray(kept[..., ::-1])

    @property
    def _is_cubic(self) -> bool:
        return self.recipe.filter == "pillow-bicubic"

    def _centre(self, resized: Array) -> Array:
        height, width, _ = resized.shape
        left, top = self.recipe.corner(width, height)
        crop_width, crop_height = self.recipe.size
        return resized[top : top + crop_height, left : left + crop_width]

    def _planes(self, pixels: Array) -> Array:
        planes = np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32)
        planes -= np.array(self.recipe.mean, np.float32)[:, None, None] * np.float32(self.recipe.divisor)
        planes *= 1 / (np.array(self.recipe.std, np.float32)[:, None, None] * np.float32(self.recipe.divisor))
        return planes


def threaded(samples: Samples, batch_size: int, threads: int, resources: ExitStack) -> Callable[[], Any]:
    """One pass over the samples, which returns its last batch as a Paddle tensor."""
    paddle = import_paddle()
    pool = resources.enter_context(ThreadPoolExecutor(threads))
    cv2.setNumThreads(1)

    def one_pass() -> Any:
        rows = pool.map(samples.__getitem__, range(len(samples)))
        for _ in range(len(samples) // batch_size):
            batch = paddle.to_tensor(np.stack([next(rows) for _ in range(batch_size)]))
        return batch

    return one_pass


def data_loader(samples: Samples, batch_size: int, threads: int, resources: ExitStack) -> Callable[[], Any]:
    """The same through paddle.io.DataLoader. It runs on from pass to pass, so its workers start only once."""
    io = import_paddle().io
    cv2.setNumThreads(1)
    batches = [list(range(start, start + batch_size)) for start in range(0, len(samples), batch_size)]

    class Files(io.Dataset):  # type: ignore[misc, name-defined]
        def __len__(self) -> int:
            return len(samples)

        def __getitem__(self, index: int) -> Array:
            return samples[index]

    class EndlessBatches(io.BatchSampler):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            """BatchSampler's own would want a data set to sample from."""

        def __len__(self) -> int:
            return _PASSES * len(batches)

        def __iter__(self) -> Iterator[list[int]]:
            for _ in range(_PASSES):
                yield from batches

    stream = iter(io.DataLoader(Files(), batch_sampler=EndlessBatches(), num_workers=threads))

    def one_pass() -> Any:
        for _ in batches:
            batch = next(stream)
        return batch[0] if isinstance(batch, list) else batch

    return one_pass


HOST_LOADERS = {
    "pillow": ("pillow", threaded),
    "pillow-dataloader": ("pillow", data_loader),
    "opencv": ("opencv", threaded),
    "opencv-dataloader": ("opencv", data_loader),
}
"""Each baseline's library for the samples, and its way to batch them."""
