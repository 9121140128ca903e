"""Clips through DALI: its own decoder on a GPU, and PyAV's frames through external_source otherwise."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from nvidia.dali import fn, types

from checkpoints.checkpoint import Array
from checkpoints.recipe import Recipe
from serving.devices import Device
from zoo.data.clips import read_frames, read_outline, upright_size
from zoo.data.dali import FedPipeline, Node, Sample, resize_and_normalise
from zoo.data.loaders import Loaded, Shot, attempt_each, shots, to_numpy
from zoo.data.media import Limits, Media, MediaError, read_bytes
from zoo.data.views import View, decode_window


class FedClips:
    """DALI's CPU decoder refuses H.264, HEVC, MPEG-4 and AV1, so PyAV decodes and DALI does the rest."""

    def __init__(self, recipe: Recipe, batch_size: int, threads: int, device: Device, limits: Limits) -> None:
        self._recipe, self._threads, self._limits, self._device = recipe, threads, limits, device
        self._pipeline = FedPipeline(self._graph, batch_size, threads, device)

    def _graph(self) -> Node:
        frames = fn.external_source(
            name="frames", dtype=types.UINT8, layout="FHWC", device="gpu" if self._device.is_cuda else "cpu"
        )
        return resize_and_normalise(frames, self._recipe)

    def __call__(self, files: Sequence[Media], views: Sequence[View] | None = None) -> Loaded:
        samples, failures = attempt_each(self._sample, shots(files, views, self._recipe), self._threads)
        inputs = self._pipeline(samples) if samples else np.empty((0, *self._recipe.shape), np.float32)
        return Loaded(inputs, failures)

    def _sample(self, shot: Shot) -> Sample:
        media, view = shot
        frames = read_frames(media, view.frames, self._limits)
        height, width = frame_size(frames)
        region = view.region(width, height)
        (top, left), (bottom, right) = window = decode_window(region, self._recipe.crop, width, height)
        region -= window[0]
        kept = np.stack([frame[top:bottom, left:right] for frame in frames])
        return {"frames": np.ascontiguousarray(kept), "region_start": region[0], "region_end": region[1]}


def frame_size(frames: Sequence[Array]) -> tuple[int, int]:
    if len({frame.shape for frame in frames}) > 1:
        raise MediaError("its frames differ in size, which only the reference loader takes")
    return frames[0].shape[0], frames[0].shape[1]


class DecodedClips:
    """DALI's own decoder, which on a GPU is NVDEC. It is given the frame numbers that the recipe wants.

    Folders of frames, rotated clips, clips whose frames only decoding can count, and clips that DALI
    fails on take the path of FedClips.
    """

    def __init__(self, recipe: Recipe, batch_size: int, threads: int, device: Device, limits: Limits) -> None:
        self._recipe, self._threads, self._limits = recipe, threads, limits
        self._decoder = "mixed" if device.is_cuda else "cpu"
        self._pipeline = FedPipeline(self._graph, batch_size, threads, device)
        self._others = FedClips(recipe, batch_size, threads, device, limits)

    def _graph(self) -> Node:
        frames = fn.decoders.video(
            fn.external_source(name="encoded", dtype=types.UINT8),
            frames=fn.external_source(name="numbers", dtype=types.INT32),
            pad_mode="none",
            device=self._decoder,
        )
        return resize_and_normalise(frames, self._recipe)

    def __call__(self, files: Sequence[Media], views: Sequence[View] | None = None) -> Loaded:
        wanted = shots(files, views, self._recipe)
        described, _ = attempt_each(self._sample, wanted, self._threads)
        samples = {place: sample for place, sample in enumerate(described) if sample}
        rows = self._decode(samples)
        rest = [place for place in range(len(files)) if place not in rows]
        others = self._others([files[place] for place in rest], [wanted[place][1] for place in rest])
        rows |= zip([p for i, p in enumerate(rest) if i not in others.failures], others.inputs, strict=True)
        inputs = np.array([rows[place] for place in sorted(rows)], np.float32).reshape(-1, *self._recipe.shape)
        return Loaded(inputs, {rest[place]: reason for place, reason in others.failures.items()})

    def _decode(self, samples: dict[int, Sample]) -> dict[int, Array]:
        try:
            return dict(zip(samples, to_numpy(self._pipeline(list(samples.values()))), strict=True)) if samples else {}
        except RuntimeError:
            # Each clip on its own, so that its pixels do not depend on the company it keeps.
            alone = [self._decode({place: sample}) for place, sample in samples.items()] if len(samples) > 1 else []
            return {place: row for found in alone for place, row in found.items()}

    def _sample(self, shot: Shot) -> Sample | None:
        media, view = shot
        if isinstance(media, Path) and media.is_dir():
            return None
        with suppress(MediaError):  # the other path meets the same fault, and reports it
            outline = read_outline(media, self._limits)
            if outline.reliable and len(outline.shown) == len(outline.times):
                size = upright_size(media, self._limits)
                region = None if size is None else view.region(*size)
                if region is not None:
                    return {
                        "encoded": np.frombuffer(read_bytes(media, self._limits.clip_bytes), np.uint8),
                        "numbers": np.array(view.frames(len(outline.shown)), np.int32),
                        "region_start": region[0],
                        "region_end": region[1],
                    }
        return None
