"""The control: fixed work that takes turns with every benchmark, and tells a slower machine from slower code."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from checkpoints.checkpoint import Array
from serving.devices import core_count
from zoo.core.timing import Workload

CONTROL_NAME = f"1, NumPy {np.__version__}"
"""Two runs' controls are compared only if they have the same name. Raise its number when the work changes."""
CONTROL_VARIABLES = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Control:
    """Matrix products and passes over memory, on every core. It uses nothing of Paddle, DALI or this project."""

    def open(self, resources: ExitStack) -> Workload:
        cores = core_count()
        pool = resources.enter_context(ThreadPoolExecutor(cores))
        matrix = np.full((384, 384), 0.5, np.float32)
        blocks = [np.ones(2**22, np.float32) for _ in range(cores)]

        def work(block: Array) -> None:
            for _ in range(10):
                for _ in range(3):
                    matrix @ matrix
                np.negative(block, out=block)

        return Workload(lambda: len(list(pool.map(work, blocks))), items=1)
