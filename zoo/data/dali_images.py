"""Still images through DALI, decoding only the part of each that the crop keeps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from nvidia.dali import fn, types
from PIL import ExifTags

from checkpoints.recipe import Recipe
from serving.devices import Device
from zoo.data.dali import FedPipeline, Node, Sample, resize_and_normalise
from zoo.data.loaders import Loaded, Shot, attempt_each, shots, to_numpy
from zoo.data.media import Limits, Media, read_bytes
from zoo.data.pictures import decode_image, open_image
from zoo.data.views import View, decode_window

# DALI paints the missing part of a cut file grey, so only files with their closing bytes go to it.
_ENDINGS = {"JPEG": b"\xff\xd9", "PNG": b"IEND\xae\x42\x60\x82"}


class DaliImages:
    """Upright, whole RGB and grey JPEG and PNG files are decoded by DALI; all others by the reference
    decoder, whose pixels then take the same DALI resize."""

    def __init__(self, recipe: Recipe, batch_size: int, threads: int, device: Device, limits: Limits) -> None:
        self._recipe, self._limits = recipe, limits
        self._decoder = "mixed" if device.is_cuda else "cpu"
        self._pipeline = FedPipeline(self._graph, batch_size, threads, device)

    def _graph(self) -> Node:
        images = fn.decoders.image_slice(
            fn.external_source(name="encoded", dtype=types.UINT8),
            start=fn.external_source(name="window_start"),
            end=fn.external_source(name="window_end"),
            axes=[0, 1],
            device=self._decoder,
            adjust_orientation=False,
            jpeg_fancy_upsampling=True,
        )
        return resize_and_normalise(images, self._recipe)

    def __call__(self, files: Sequence[Media], views: Sequence[View] | None = None) -> Loaded:
        wanted = shots(files, views, self._recipe)
        samples, failures = attempt_each(self._sample, wanted)
        try:
            inputs = self._run(samples)
        except RuntimeError:
            # Each file on its own, so that its pixels do not depend on the company it keeps.
            alone, failures = attempt_each(self._alone, wanted)
            inputs = np.concatenate([self._run([]), *map(to_numpy, alone)])
        return Loaded(inputs, failures)

    def _run(self, samples: Sequence[Sample]) -> Any:
        return self._pipeline(samples) if samples else np.empty((0, *self._recipe.shape), np.float32)

    def _alone(self, shot: Shot) -> Any:
        try:
            return self._run([self._sample(shot)])
        except RuntimeError:
            return self._run([self._decoded_sample(*shot)])

    def _sample(self, shot: Shot) -> Sample:
        media, view = shot
        encoded = read_bytes(media, self._limits.image_bytes)
        with open_image(encoded, self._limits) as image:
            plain = (
                image.format in _ENDINGS
                and encoded.endswith(_ENDINGS[image.format])
                and image.mode in ("RGB", "L")
                and (
                    image.getexif().get(ExifTags.Base.Orientation, 1) == 1
                    if image.format == "JPEG"
                    else b"eXIf" not in encoded
                )
            )
        return self._describe(encoded, view, *image.size) if plain else self._decoded_sample(encoded, view)

    def _decoded_sample(self, media: Media, view: View) -> Sample:
        pixels = decode_image(media, self._limits)
        height, width, _ = pixels.shape
        return self._describe(b"P6\n%d %d\n255\n" % (width, height) + pixels.tobytes(), view, width, height)

    def _describe(self, encoded: bytes, view: View, width: int, height: int) -> Sample:
        region = view.region(width, height)
        window = decode_window(region, self._recipe.crop, width, height)
        region -= window[0]
        return {
            "encoded": np.frombuffer(encoded, np.uint8),
            "window_start": window[0],
            "window_end": window[1],
            "region_start": region[0],
            "region_end": region[1],
        }
