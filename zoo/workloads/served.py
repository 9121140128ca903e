"""The workload of clients that keep a server busy."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import count

import numpy as np

from checkpoints.checkpoint import Array
from serving.client import Client
from zoo.workloads.timing import Workload


@dataclass(frozen=True)
class Load(Workload):
    latencies: list[float]
    """Seconds for each request so far. Clear it after warming up."""

    def percentile(self, percent: float) -> float:
        return float(np.percentile(self.latencies, percent))


@contextmanager
def concurrent_requests(
    url: str, inputs: Sequence[Mapping[str, Array]], concurrency: int, requests: int
) -> Iterator[Load]:
    """A step sends `requests` requests, going round `inputs`, and keeps `concurrency` of them in flight."""
    latencies: list[float] = []
    tickets, start = [count()], threading.Barrier(concurrency)
    own = threading.local()

    def work() -> None:
        start.wait()  # so that each of the threads takes one of these calls
        if not hasattr(own, "client"):
            own.client = Client(url)
        while (number := next(tickets[0])) < requests:
            sent = time.perf_counter()
            own.client.infer(inputs[number % len(inputs)])
            latencies.append(time.perf_counter() - sent)

    def leave() -> None:
        start.wait()
        if hasattr(own, "client"):
            with closing(own.client):
                del own.client

    with ThreadPoolExecutor(concurrency) as pool:

        def step() -> None:
            tickets[0] = count()
            for running in [pool.submit(work) for _ in range(concurrency)]:
                running.result()

        try:
            yield Load(step, requests * len(next(iter(inputs[0].values()))), latencies)
        finally:
            for _ in range(concurrency):
                pool.submit(leave)
