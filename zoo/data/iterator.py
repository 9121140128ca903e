"""From DALI into Paddle, on a CPU or a GPU. DALI's own Paddle iterator always asks for a CUDA place."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, Literal

import numpy as np

from checkpoints.errors import ZooError
from serving.paddle_import import import_paddle
from zoo.runtime.modes import dynamic_graph

LastBatch = Literal["fill", "drop", "cut"]


def to_paddle(batch: Any) -> Any:
    """A dense DALI batch, or an array, as an eager tensor where it lies.

    Paddle 3 shares the memory of a pipeline with exec_dynamic=True, whose outputs are their own. Paddle 2.6 copies.
    """
    paddle = import_paddle()
    with dynamic_graph():
        if isinstance(batch, np.ndarray):
            return paddle.to_tensor(batch, place=paddle.CPUPlace())
        return paddle.utils.dlpack.from_dlpack(batch.as_tensor().__dlpack__())


def to_lod(samples: Sequence[Any], levels: int) -> Any:
    """Samples whose first `levels` dimensions vary, as one LoD tensor: their rows joined, and the offsets."""
    paddle = import_paddle()
    shapes = [sample.shape for sample in samples]
    if len(shapes[0]) < levels:
        raise ZooError(f"{levels} ragged levels need samples of as many dimensions, and these are {list(shapes[0])}")
    with dynamic_graph():
        rows = [s.reshape([math.prod(s.shape[:levels]), *(s.shape[levels:] or [1])]) for s in samples if s.size]
        joined = paddle.concat(rows) if rows else paddle.zeros([0, *(shapes[0][levels:] or [1])])
    borrowed = joined.value().get_tensor()  # it dies with `joined`
    tensor = type(borrowed)()
    tensor._share_data_with(borrowed)
    lengths = ([shape[n] for shape in shapes for _ in range(math.prod(shape[:n]))] for n in range(levels))
    tensor.set_lod([[0, *accumulate(level)] for level in lengths])  # Paddle 3.4 drops the setter for lengths
    return tensor


class PaddleIterator:
    """Each pass is one epoch of a DALI pipeline, as dictionaries of Paddle tensors.

    `reader` names the pipeline's reader, which needs pad_last_batch=True; without one, an epoch ends when the
    external source does. The short last batch is filled with repeats of its last sample, dropped, or cut.
    `ragged` gives the LoD levels of the outputs whose samples differ in size.
    """

    def __init__(
        self,
        pipeline: Any,
        names: Sequence[str],
        *,
        reader: str | None = None,
        last_batch: LastBatch = "cut",
        ragged: Mapping[str, int] | None = None,
    ) -> None:
        self._pipeline, self._names, self._last_batch, self._ragged = pipeline, names, last_batch, ragged or {}
        if last_batch not in ("fill", "drop", "cut"):
            raise ZooError(f"last_batch is fill, drop or cut, not {last_batch!r}")
        if unknown := set(self._ragged) - set(names):
            raise ZooError(f"ragged names {', '.join(unknown)}, which is not among the outputs")
        pipeline.build()
        self._reader = pipeline.reader_meta(reader) if reader else None
        if self._reader and not self._reader["pad_last_batch"]:
            raise ZooError(f"the reader {reader} needs pad_last_batch=True, or one epoch would run into the next")
        self._epoch = self._batches = 0

    def __iter__(self) -> Iterator[dict[str, Any]]:
        while self._batches and self._next():  # the rest of an epoch that was left early
            pass
        full = self._pipeline.max_batch_size
        while found := self._next():
            outputs, real = found
            if real == full or self._last_batch == "fill" or (real and self._last_batch == "cut"):
                count = real if self._last_batch == "cut" else full
                yield {
                    name: self._convert(name, batch, count) for name, batch in zip(self._names, outputs, strict=True)
                }

    def _next(self) -> tuple[Sequence[Any], int] | None:
        """The outputs and how many of their samples are real; None at the end of the epoch."""
        full, meta = self._pipeline.max_batch_size, self._reader
        try:
            if meta and self._batches * full >= meta["epoch_size_padded"] // meta["number_of_shards"]:
                raise StopIteration
            outputs = self._pipeline.run()
        except StopIteration:
            self._pipeline.reset()
            self._epoch, self._batches = self._epoch + 1, 0
            return None
        if len(outputs) != len(self._names):
            raise ZooError(f"the pipeline has {len(outputs)} outputs, and {len(self._names)} are named")
        real = len(outputs[0])
        if meta:
            size, shards = meta["epoch_size"], meta["number_of_shards"]
            shard = (meta["shard_id"] + (0 if meta["stick_to_shard"] else self._epoch)) % shards
            real = min(real, max(0, size * (shard + 1) // shards - size * shard // shards - self._batches * full))
        self._batches += 1
        return outputs, real

    def _convert(self, name: str, batch: Any, count: int) -> Any:
        paddle, picks = import_paddle(), [min(row, len(batch) - 1) for row in range(count)]
        with dynamic_graph():
            if name in self._ragged:
                samples = [paddle.utils.dlpack.from_dlpack(batch[row].__dlpack__()) for row in picks]
                return to_lod(samples, self._ragged[name])
            if not batch.is_dense_tensor() and len({tuple(shape) for shape in batch.shape()}) > 1:
                raise ZooError(f"the samples of {name} differ in shape: name it in `ragged`")
            tensor = to_paddle(batch)
            if not self._pipeline.exec_dynamic:  # DALI will write the next batch into the same memory
                tensor = paddle.assign(tensor)
            return tensor if count == len(batch) else paddle.stack([tensor[row] for row in picks])
