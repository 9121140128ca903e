"""Other ways to read clips."""

import io
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from checkpoints.checkpoint import Array
from serving.cpu import keep_freed_memory
from serving.devices import core_count
from zoo.bench.host_loaders import decode_all_then_pick
from zoo.bench.loading import Loading
from zoo.core.timing import Workload
from zoo.data.clips import read_frames
from zoo.data.media import FILE_LIMITS, Media, read_bytes


@dataclass(frozen=True)
class Frames(Loading):
    """The recipe's frames of each clip, a clip to a thread. `loader` is ours, everything or decord."""

    def open(self, resources: ExitStack) -> Workload:
        import cv2

        keep_freed_memory()  # as our loaders do, and every peer
        cv2.setNumThreads(1)
        pool = resources.enter_context(ThreadPoolExecutor(core_count()))
        files = list(islice(cycle(self.files), self.batch_size * self.batches))
        choose = self.card.recipe.frame_numbers

        def read(clip: Media) -> Array:
            if self.loader == "decord":
                import decord

                source = str(clip) if isinstance(clip, Path) else io.BytesIO(read_bytes(clip, FILE_LIMITS.clip_bytes))
                reader = decord.VideoReader(source, num_threads=1)
                return np.asarray(reader.get_batch(choose(len(reader))).asnumpy())
            if self.loader == "ours":
                return np.stack(read_frames(clip, choose))
            return np.stack(decode_all_then_pick(clip, choose))

        def read_all() -> Array:
            """A corner of each frame is enough to tell whether two readers agree."""
            return np.concatenate([frames[:, :64, :64] / 255 for frames in pool.map(read, files)])

        return Workload(read_all, len(files))
