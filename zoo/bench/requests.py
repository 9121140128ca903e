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
from zoo.core.timing import Workload

REQUESTS_FOR_P99 = 300
"""With fewer, there is over a 5% chance that none of them is among the slowest 1%."""


@dataclass(frozen=True)
class RequestLoad(Workload):
    latencies: list[float]
    """Seconds for each request so far. Clear it after warming up."""

    def percentile(self, percent: float) -> float:
        return float(np.percentile(self.latencies, percent))

    def p99(self) -> float | None:
        """None while there are too few requests for one."""
        return self.percentile(99) if len(self.latencies) >= REQUESTS_FOR_P99 else None

    def send_enough_for_p99(self) -> None:
        while len(self.latencies) < REQUESTS_FOR_P99:
            self.step()


@contextmanager
def concurrent_requests(
    url: str, inputs: Sequence[Mapping[str, Array]], concurrency: int, requests: int
) -> Iterator[RequestLoad]:
    """A step sends `requests` requests, going round `inputs`, and keeps `concurrency` of them in flight."""
    latencies: list[float] = []
    request_numbers = count()
    # Each thread keeps one client. The barrier makes every thread of the pool take exactly one call.
    this_thread = threading.local()
    all_threads = threading.Barrier(concurrency)

    def send() -> None:
        all_threads.wait()
        if not hasattr(this_thread, "client"):
            this_thread.client = Client(url)
        while (number := next(request_numbers)) < requests:
            sent = time.perf_counter()
            this_thread.client.infer(inputs[number % len(inputs)])
            latencies.append(time.perf_counter() - sent)

    def disconnect() -> None:
        all_threads.wait()
        if hasattr(this_thread, "client"):
            with closing(this_thread.client):
                del this_thread.client

    with ThreadPoolExecutor(concurrency) as pool:

        def step() -> None:
            nonlocal request_numbers
            request_numbers = count()
            for running in [pool.submit(send) for _ in range(concurrency)]:
                running.result()

        first_tensor = next(iter(inputs[0].values()))
        try:
            yield RequestLoad(step, requests * len(np.atleast_1d(first_tensor)), latencies)
        finally:
            for _ in range(concurrency):
                pool.submit(disconnect)
