"""The processes that paddle.distributed.launch started, on one machine or several."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from serving.devices import Device, core_count
from serving.paddle_import import import_paddle
from zoo.core.modes import dynamic_graph

T = TypeVar("T")
_BACKENDS = {"cpu": "gloo", "cuda": "nccl", "rocm": "nccl", "xpu": "bkcl", "custom": "xccl"}


@dataclass(frozen=True)
class Cluster:
    rank: int = 0
    size: int = 1
    local_size: int = 1
    """How many of the processes share this machine."""

    @classmethod
    def from_environment(cls) -> "Cluster":
        rank = int(os.environ.get("PADDLE_TRAINER_ID", 0))
        size = int(os.environ.get("PADDLE_TRAINERS_NUM", 1))
        local_size = int(os.environ.get("PADDLE_LOCAL_SIZE", size))
        return cls(rank, size, local_size)

    @property
    def is_first(self) -> bool:
        """The first process writes the files, and speaks for all."""
        return self.rank == 0

    @property
    def threads(self) -> int:
        """This process's share of the machine's cores."""
        return max(1, core_count() // self.local_size)

    def connect(self, device: Device) -> None:
        """Meet the other processes: over NCCL on GPUs, over Gloo on CPUs."""
        if self.size > 1:
            os.environ.setdefault("PADDLE_DISTRI_BACKEND", _BACKENDS[device.entry.backend])
            distributed = import_paddle().distributed
            with dynamic_graph():
                import_paddle().set_device(device.paddle_name)
                if not distributed.is_initialized():
                    distributed.init_parallel_env()

    def gather(self, item: T) -> list[T]:
        """Every process's `item`, in the order of their ranks. All of them must call it."""
        if self.size == 1:
            return [item]
        items: list[T] = []
        with dynamic_graph():
            import_paddle().distributed.all_gather_object(items, item)
        return items

    def from_first(self, item: T | None) -> T:
        """The first process's `item`, in every process. All of them must call it, and the others may give None."""
        return cast(T, self.gather(item)[0])

    def in_first(self, work: Callable[[], T]) -> T:
        """Do `work` once for the whole cluster. Every process gets its result, or raises: none is left waiting."""
        result = None
        error = None
        if self.is_first:
            try:
                result = work()
            except Exception as caught:
                error = caught
        # The others get only the message, since not every exception can be pickled.
        message = self.from_first(None if error is None else str(error))
        if message is not None:
            raise error or ZooError(message)
        return self.from_first(result)

    def mean(self, arrays: Sequence[Array]) -> list[Array]:
        """Each array's mean over the processes, in one exchange."""
        if self.size == 1:
            return list(arrays)
        paddle = import_paddle()
        with dynamic_graph():
            joined = paddle.to_tensor(np.concatenate([array.ravel() for array in arrays], dtype=np.float32))
            paddle.distributed.all_reduce(joined)
            parts = np.split(joined.numpy() / self.size, np.cumsum([array.size for array in arrays])[:-1])
        return [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]
