"""The pictures that a loader must give if it follows the recipe."""

from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
from PIL import Image

from checkpoints.checkpoint import Array
from zoo.bench.host_loaders import Samples, whole_pixel_box
from zoo.bench.loading import Loading, feed_of
from zoo.core.timing import Workload
from zoo.data.pictures import decode_image, prepare


@dataclass(frozen=True)
class ReferenceBatch:
    """The batch that the first step of `loading` returns, by the reference loader's decoder and resize."""

    loading: Loading
    whole_pixels: bool = False
    """Whether training's crops are rounded and cut out before the resize, as torchvision's are."""

    def open(self, resources: ExitStack) -> Workload:
        loading = self.loading
        files = loading.files
        feed = feed_of(loading.card, files, loading.batch_size) if loading.training else None
        samples = Samples(files, loading.card.recipe, feed)
        end = loading.batches * loading.batch_size
        positions = range(end - loading.batch_size, end)
        return Workload(lambda: np.stack([self._sample(samples, position) for position in positions]), len(positions))

    def _sample(self, samples: Samples, position: int) -> Array:
        recipe = samples.recipe
        file, view = samples.source(position)
        pixels = decode_image(file)
        if not samples.training:
            return prepare(pixels, recipe)
        height, width, _ = pixels.shape
        region = view.region(width, height)
        if self.whole_pixels:
            left, top, right, bottom = whole_pixel_box(region)
            kept = pixels[top:bottom, left:right]
            kept = kept[:, ::-1] if region[0, 1] > region[1, 1] else kept
        else:
            kept = samples.resampled_region(Image.fromarray(pixels), region)
        return prepare(kept, recipe.model_copy(update={"resize": recipe.size, "crop": "none"}))
