"""The workload of bursts of requests to a server: LoadGen's offline scenario, a step at a time."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np

from serving.client import Client
from serving.errors import ServingError
from serving.options import Config
from zoo.bench.load.address import parse_address
from zoo.bench.load.arrivals import typical_seed
from zoo.bench.load.connection import Tensors
from zoo.bench.load.generator import Generator
from zoo.bench.load.models import ServedModel
from zoo.bench.load.plans import Outcome, Plan, Record, Target
from zoo.bench.load.trials import REQUESTS_FOR_P99, percentile
from zoo.core.timing import Workload

TIMEOUT = 600.0
"""The seconds of silence that a benchmark allows, since a large model's first batch may take minutes."""
_SECONDS_TO_FALL_IDLE = 0.02
"""An instance answers before it is back in line, and might else take the next batch out of turn."""


class _Bursts:
    def __init__(self, target: Target, concurrency: int, requests: int) -> None:
        self.target = target
        self.plan = Plan(scenario="offline", queries=requests, concurrency=concurrency)
        self.latencies: list[float] = []
        self.seconds: list[float] = []

    def send(self) -> None:
        record = self.run(self.plan)
        self.latencies += record.in_flight.tolist()
        self.seconds.append(record.seconds)

    def run(self, plan: Plan) -> Record:
        record = Generator().run(self.target, plan)
        if record.lost or record.count(Outcome.ERROR):
            raise ServingError(f"{self.target.model.address} failed a request: {record.lost or record.first_error}")
        return record


@dataclass(frozen=True)
class RequestLoad(Workload):
    latencies: list[float]
    """Each request's seconds in flight so far. Clear it after warming up."""

    def percentile(self, percent: float) -> float:
        return percentile(np.array(self.latencies), percent)

    def p99(self) -> float | None:
        """None while there are too few requests for one."""
        return self.percentile(99) if len(self.latencies) >= REQUESTS_FOR_P99 else None


@dataclass(frozen=True)
class BurstLoad(RequestLoad):
    """A step is one burst. It is timed by LoadGen, whose own start and end take no part in that."""

    bursts: _Bursts

    def time(self) -> float:
        self.step()
        return self.bursts.seconds[-1] / self.items

    def clock(self) -> float:
        """In seconds. It runs only while a burst does."""
        return sum(self.bursts.seconds)

    def latencies_under_load(self, share: float) -> list[float]:
        """Of enough Poisson arrivals for a p99, at that share of the bursts' rate. Each counts from when it was due."""
        burst = self.bursts.plan
        plan = Plan(
            scenario="server",
            queries=REQUESTS_FOR_P99,
            concurrency=burst.concurrency,
            rate=share * burst.queries / float(np.median(self.bursts.seconds)),
            seed=typical_seed(REQUESTS_FOR_P99, share),
            patience=TIMEOUT,
        )
        latencies: list[float] = self.bursts.run(plan).latency.tolist()
        return latencies


def meet_each_batch_size(url: str, request: Tensors, concurrency: int) -> None:
    """Send each instance each batch that so many copies of `request` can make, since the first of a size are slow.

    The backend tries a new size in a fork, so it takes a second one for its own process to have met it. Triton hands
    a batch to the instance that has been idle for longest, so batches that are sent one by one go round them all.
    """
    with closing(Client(url)) as client:
        config = client.config()
        instances = _instances(config)
        most_copies = min(concurrency, int(config.get("max_batch_size", 0)) // rows_of(request))
        joined = [
            {name: np.concatenate([tensor] * copies) for name, tensor in request.items()}
            for copies in range(2, most_copies + 1)
        ]
        for batch in 2 * [request, *joined]:
            for _ in range(instances):
                client.infer(batch)
                if instances > 1:
                    time.sleep(_SECONDS_TO_FALL_IDLE)


def _instances(config: Config) -> int:
    groups = config.get("instance_group", [])
    return max(1, sum(int(group.get("count", 1)) * max(1, len(group.get("gpus", []))) for group in groups))


def rows_of(request: Tensors) -> int:
    """How many samples a request counts as."""
    return len(np.atleast_1d(next(iter(request.values()))))


@contextmanager
def concurrent_requests(url: str, inputs: Sequence[Tensors], concurrency: int, requests: int) -> Iterator[BurstLoad]:
    """A step has `requests` requests due at once, goes round `inputs`, and keeps `concurrency` of them in flight."""
    target = Target(ServedModel(parse_address(url)), inputs[:requests], timeout=TIMEOUT)
    bursts = _Bursts(target, concurrency, requests)
    yield BurstLoad(bursts.send, requests * rows_of(inputs[0]), bursts.latencies, bursts)
