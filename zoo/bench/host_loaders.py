"""Input pipelines without DALI, which are the baselines of the benchmarks and the peers of our loader."""

import gc
import importlib.util
import io
import math
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from checkpoints.checkpoint import Array
from checkpoints.recipe import Recipe
from serving.paddle_import import import_paddle
from zoo.bench.steady import Batches, CannotRunError, SteadyStream
from zoo.data.feed import Feed
from zoo.data.media import FILE_LIMITS, Media, read_bytes
from zoo.data.views import CentreView, RandomView

_ENDLESS = 10**12
_BATCHES_AHEAD = 2
"""In all for a thread pool, and for each worker of a DataLoader, whose default it is."""


def decode_all_then_pick(clip: Media, choose: Callable[[int], list[int]]) -> list[Array]:
    """What TSM's original reader does."""
    if not isinstance(clip, Path):
        with tempfile.NamedTemporaryFile(buffering=0) as copy:  # OpenCV opens a clip by its path
            copy.write(read_bytes(clip, FILE_LIMITS.clip_bytes))
            return decode_all_then_pick(Path(copy.name), choose)
    capture = cv2.VideoCapture(str(clip))
    frames = []
    while True:
        has_frame, frame = capture.read()
        if not has_frame:
            break
        frames.append(frame)
    return [frames[number][..., ::-1] for number in choose(len(frames))]


def whole_pixel_box(region: Array) -> tuple[int, int, int, int]:
    """A view's region as (left, top, right, bottom), rounded and not mirrored."""
    (top, left), (bottom, right) = np.sort(region, axis=0).round().astype(int).tolist()
    return left, top, max(right, left + 1), max(bottom, top + 1)


@dataclass(frozen=True)
class Samples:
    """The files as an endless row of prepared samples."""

    files: Sequence[Media]
    recipe: Recipe
    feed: Feed | None
    """For training. The samples then have its order and its crops, so that the outputs can be compared."""
    library: str = "pillow"
    """pillow, as most users write it; pillow-region, which resamples only what the crop keeps; opencv, which does not
    antialias; or opencv-torch, OpenCV's decoder with PyTorch's vectorised port of Pillow's resize."""

    def __post_init__(self) -> None:
        if self.library == "opencv-torch":
            if not importlib.util.find_spec("torch"):
                raise CannotRunError("it needs PyTorch, from the `peers` extra")
            import torch

            torch.set_num_threads(1)  # a sample to a thread

    @property
    def training(self) -> bool:
        return self.feed is not None

    def source(self, position: int) -> tuple[Media, RandomView]:
        """A sample's file, and how training sees it."""
        file = self.files[self.feed.index(position) if self.feed else position % len(self.files)]
        return file, RandomView(self.recipe, (self.feed.seed if self.feed else 0, position))

    def __getitem__(self, position: int) -> Array:
        file, view = self.source(position)
        if self.recipe.frames:
            frames = decode_all_then_pick(file, view.frames if self.training else self.recipe.frame_numbers)
            return np.stack([self._planes(self._pillow(Image.fromarray(frame), view)) for frame in frames])
        encoded = read_bytes(file, FILE_LIMITS.image_bytes)
        if self.library.startswith("opencv"):
            bgr = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR)
            if bgr is not None:  # Pillow knows more formats
                return self._planes(self._opencv(bgr, view))
        with Image.open(io.BytesIO(encoded)) as image:
            ImageOps.exif_transpose(image, in_place=True)
            return self._planes(self._pillow(image if image.mode == "RGB" else image.convert("RGB"), view))

    def resampled_region(self, image: Image.Image, region: Array) -> Array:
        (top, left), (bottom, right) = region.tolist()
        box = min(left, right), top, min(max(left, right), image.width), min(bottom, image.height)
        kept = np.asarray(image.resize(self.recipe.size, self._pillow_filter, box))
        return kept if left < right else kept[:, ::-1]

    def _pillow(self, image: Image.Image, view: RandomView) -> Array:
        if self.training:
            return self.resampled_region(image, view.region(*image.size))
        if self.library == "pillow-region":
            return self.resampled_region(image, CentreView(self.recipe).region(*image.size))
        return self._centre(np.asarray(image.resize(self.recipe.resized(*image.size), self._pillow_filter)))

    def _opencv(self, bgr: Array, view: RandomView) -> Array:
        height, width, _ = bgr.shape
        if self.training:
            region = view.region(width, height)
            left, top, right, bottom = whole_pixel_box(region)
            kept = self._resized(bgr[top:bottom, left:right], self.recipe.size)
            kept = kept[:, ::-1] if region[0, 1] > region[1, 1] else kept
        else:
            kept = self._centre(self._resized(bgr, self.recipe.resized(width, height)))
        return np.asarray(kept[..., ::-1])

    def _resized(self, pixels: Array, size: tuple[int, int]) -> Array:
        if self.library == "opencv":
            interpolation = cv2.INTER_CUBIC if self._is_cubic else cv2.INTER_LINEAR
            return np.asarray(cv2.resize(pixels, size, interpolation=interpolation))
        import torch

        # Its fast kernel is for bytes that lie channels last, without gaps.
        batch = torch.from_numpy(np.ascontiguousarray(pixels)[None]).permute(0, 3, 1, 2)
        mode = "bicubic" if self._is_cubic else "bilinear"
        resized = torch.nn.functional.interpolate(batch, size[::-1], mode=mode, antialias=True)
        return np.asarray(resized[0].permute(1, 2, 0).numpy())

    @property
    def _pillow_filter(self) -> Image.Resampling:
        return Image.Resampling.BICUBIC if self._is_cubic else Image.Resampling.BILINEAR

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


def threaded(samples: Samples, batch_size: int, threads: int) -> SteadyStream:
    """Paddle tensors from a pool of threads."""
    paddle = import_paddle()
    cv2.setNumThreads(1)
    ahead = max(_BATCHES_AHEAD, math.ceil(threads / batch_size) + 1)  # so that no thread idles

    def batches() -> Batches:
        pool = ThreadPoolExecutor(threads)
        submissions = (pool.submit(samples.__getitem__, position) for position in count())
        pending = deque(islice(submissions, ahead * batch_size))
        try:
            while True:
                rows = [pending.popleft().result() for _ in range(batch_size)]
                pending.extend(islice(submissions, batch_size))
                yield paddle.to_tensor(np.stack(rows), place=paddle.CPUPlace())
        finally:
            pool.shutdown(cancel_futures=True)

    return SteadyStream(batches(), ahead)


def data_loader(samples: Samples, batch_size: int, threads: int) -> SteadyStream:
    """The same through paddle.io.DataLoader, in one epoch without end."""
    paddle_io = import_paddle().io
    cv2.setNumThreads(1)

    class Files(paddle_io.Dataset):  # type: ignore[misc, name-defined]
        def __len__(self) -> int:
            return _ENDLESS * batch_size

        def __getitem__(self, position: int) -> Array:
            return samples[position]

    class EndlessBatches(paddle_io.BatchSampler):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            """BatchSampler's own would want a data set to sample from."""

        def __len__(self) -> int:
            return _ENDLESS

        def __iter__(self) -> Iterator[list[int]]:
            for start in count(0, batch_size):
                yield list(range(start, start + batch_size))

    def batches() -> Batches:
        gc.collect()  # a forked worker would crash if it collected a DALI pipeline, whose threads it lacks
        epoch = iter(paddle_io.DataLoader(Files(), batch_sampler=EndlessBatches(), num_workers=threads))
        try:
            for batch in epoch:
                yield batch[0] if isinstance(batch, list) else batch
        finally:
            epoch._try_shutdown_all()  # Paddle ends its workers only with the epoch, and has no public way

    return SteadyStream(batches(), ahead=_BATCHES_AHEAD * threads, together=threads)


HOST_LOADERS = {
    library + suffix: (library, batching)
    for library in ("pillow", "pillow-region", "opencv", "opencv-torch")
    for suffix, batching in (("", threaded), ("-dataloader", data_loader))
}
"""Each baseline's library for the samples, and its way to batch them."""
