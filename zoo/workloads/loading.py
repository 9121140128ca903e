"""Workloads that read and prepare input."""

from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

from zoo.data.loaders import Loader
from zoo.data.media import DataError
from zoo.workloads.timing import Workload


def evaluation_loading(loader: Loader, files: Sequence[Path], batch_size: int) -> Workload:
    """Files to a prepared batch, going round `files`."""
    endless = cycle(files)

    def step() -> None:
        batch = list(islice(endless, batch_size))
        for place, reason in loader(batch).failures.items():
            raise DataError(f"{batch[place]} cannot be timed: {reason}")

    return Workload(step, batch_size)
