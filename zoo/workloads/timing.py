"""A workload, and how one is timed."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    step: Callable[[], object]
    """Does one unit of work, and returns only when the device has finished it."""
    items: int
    """Images or clips per step."""


@dataclass(frozen=True)
class Timing:
    name: str
    batch_size: int
    steps: int
    first_step_seconds: float
    """Kept apart, since it holds one-off work such as choosing kernels."""
    step_seconds: float
    """The median of the later steps."""
    items_per_second: float


def time_step(workload: Workload) -> float:
    start = time.perf_counter()
    workload.step()
    return time.perf_counter() - start


def measure(name: str, workload: Workload, seconds: float = 2.0, least_steps: int = 3) -> Timing:
    first, samples = time_step(workload), list[float]()
    while len(samples) < least_steps or sum(samples) < seconds:
        samples.append(time_step(workload))
    median = statistics.median(samples)
    return Timing(name, workload.items, len(samples), first, median, workload.items / median)


def timer(workload: Workload) -> Callable[[], float]:
    """Warm a workload up, and give a function that times one step of it per item."""
    workload.step()
    return lambda: time_step(workload) / workload.items
