"""Other ways to read images and clips."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from checkpoints.checkpoint import Array
from serving.devices import core_count
from zoo.bench.host_loaders import decode_all_then_pick
from zoo.bench.workloads import Loading
from zoo.core.timing import Workload
from zoo.data.clips import read_frames
from zoo.data.iterator import to_paddle


@dataclass(frozen=True)
class WholeImageDali(Loading):
    """NVIDIA's evaluation pipeline: read, decode all, resize the short side, crop. It prefetches as it likes."""

    def open(self, resources: ExitStack) -> Workload:
        from nvidia.dali import Pipeline, fn, types

        recipe = self.card.recipe
        files = self.files
        with Pipeline(self.batch_size, core_count(), None, exec_dynamic=True) as pipeline:
            encoded, _ = fn.readers.file(files=list(map(str, files)))
            interpolation = types.INTERP_CUBIC if recipe.filter == "pillow-bicubic" else types.INTERP_LINEAR
            resized = fn.resize(fn.decoders.image(encoded), resize_shorter=recipe.resize, interp_type=interpolation)
            mean = [value * recipe.divisor for value in recipe.mean]
            std = [value * recipe.divisor for value in recipe.std]
            pipeline.set_outputs(fn.crop_mirror_normalize(resized, crop=recipe.shape[-2:], mean=mean, std=std))

        def one_pass() -> Any:
            for _ in range(self.batches):
                batch = to_paddle(pipeline.run()[0])
            return batch

        return Workload(one_pass, len(files))


@dataclass(frozen=True)
class Frames(Loading):
    """The recipe's frames of each clip, a clip to a thread. `loader` is ours, everything or decord."""

    def open(self, resources: ExitStack) -> Workload:
        import cv2

        cv2.setNumThreads(1)
        pool = resources.enter_context(ThreadPoolExecutor(core_count()))
        files = self.files
        choose = self.card.recipe.frame_numbers

        def read(path: Path) -> Array:
            if self.loader == "decord":
                import decord

                reader = decord.VideoReader(str(path), num_threads=1)
                return np.asarray(reader.get_batch(choose(len(reader))).asnumpy())
            if self.loader == "ours":
                return np.stack(read_frames(path, choose))
            return np.stack(decode_all_then_pick(path, choose))

        def read_all() -> Array:
            """A corner of each frame is enough to tell whether two readers agree."""
            return np.concatenate([frames[:, :64, :64] / 255 for frames in pool.map(read, files)])

        return Workload(read_all, len(files))
