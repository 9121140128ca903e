from contextlib import ExitStack
from typing import Any

from .base import metric
from .common import DEVICES, QUICK, PaddleBenchmark, by_profile, card

LATENCY_THRESHOLD = 0.25
"""A percentile swings more than a rate does."""
_REQUESTS_FOR_P50 = 16
_REQUESTS_FOR_P99 = 300  # as in zoo.bench.requests, which older commits lack


class Requests(PaddleBenchmark):
    """ResNet50 behind a real Triton, with 8 single-image requests in flight. A step is a burst of requests."""

    param_names: tuple[str, ...] = ("protocol", "device", "burst")
    params: tuple[list[Any], ...] = (by_profile(["grpc"], ["http", "grpc"]), DEVICES, [by_profile(8, 64)])
    _warm_up_requests = 0

    def case(self, *parameters: Any) -> Any:
        protocol, device, burst = parameters
        return serving(card("resnet50"), protocol, device, burst)

    def open(self, resources: ExitStack, *parameters: Any) -> Any:
        workload = super().open(resources, *parameters)
        self._warm_up_requests = workload.items
        return workload

    @metric("requests", per="images")
    def time_request(self, *parameters: Any) -> None:
        self.workload.step()

    @metric("requests p50", unit="seconds", threshold=LATENCY_THRESHOLD)
    def track_p50(self, *parameters: Any) -> float:
        return self._percentile(50, _REQUESTS_FOR_P50)

    @metric("requests p99", unit="seconds", threshold=LATENCY_THRESHOLD)
    def track_p99(self, *parameters: Any) -> float:
        """Skipped in the quick profile, which has no time for enough requests."""
        return float("nan") if QUICK else self._percentile(99, _REQUESTS_FOR_P99)

    def _percentile(self, percent: float, least_requests: int) -> float:
        import numpy as np

        while len(self.workload.latencies) < self._warm_up_requests + least_requests:
            self.workload.step()
        return float(np.percentile(self.workload.latencies[self._warm_up_requests :], percent))


def serving(model: Any, protocol: str, device: str, burst: int) -> Any:
    from .measured import workloads

    return workloads.Serving(model, device=device, protocol=protocol, requests=burst)
