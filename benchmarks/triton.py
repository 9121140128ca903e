from typing import Any

from .common import DEVICES, Benchmark, by_profile, card


class Requests(Benchmark):
    """ResNet50 behind a real Triton, with 8 single-image requests in flight."""

    param_names = ("protocol", "device")
    params = (["http", "grpc"], DEVICES)

    def setup_cache(self) -> None:
        """Gives the benchmarks of this class one folder."""

    def case(self, *parameters: Any) -> Any:
        from .measured import workloads

        protocol, device = parameters
        return workloads.Serving(card("resnet50"), device=device, protocol=protocol, requests=by_profile(8, 64))

    def setup(self, *parameters: Any) -> None:
        first = self.workload is None
        if first and (self.is_timed() or self.recall("p99", parameters) is None):
            self.prepare(*parameters)
            self.workload.latencies.clear()
            for _ in range(0 if self.is_timed() else self.repeat[0]):
                self.time_request(*parameters)

    def time_request(self, *parameters: Any) -> None:
        self.workload.step()
        for percent in (50, 99):
            self.remember(f"p{percent}", parameters, self.workload.percentile(percent))

    def track_p50(self, *parameters: Any) -> float | None:
        return self.recall("p50", parameters)

    def track_p99(self, *parameters: Any) -> float | None:
        return self.recall("p99", parameters)

    track_p50.unit = track_p99.unit = "seconds"  # type: ignore[attr-defined]
