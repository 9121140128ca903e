"""A serving configuration to try, and its trial against a real Triton."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from checkpoints.card import Card
from serving.devices import Device
from serving.repository import write_config
from zoo.deployment.ensemble import write_labels
from zoo.deployment.export import placed
from zoo.deployment.precisions import TENSORRT
from zoo.deployment.serve import serve
from zoo.evaluation.known_answer import noise
from zoo.runtime.program import INPUT
from zoo.workloads.served import Load, concurrent_requests
from zoo.workloads.timing import time_step


@dataclass(frozen=True)
class Candidate:
    precision: str
    instances: int
    threads: int
    """For each instance."""
    batch_size: int
    """The most that the batcher joins. A single request may still be as large as the model takes."""
    queue_delay_ms: float

    def __str__(self) -> str:
        batching = f"batch {self.batch_size}, delay {self.queue_delay_ms:g} ms"
        return f"{self.precision}, {self.instances} x {self.threads} threads, {batching}"

    def applied(self, config: dict[str, Any], card: Card, device: Device) -> dict[str, Any]:
        """`config` with these settings, and all its others as they were."""
        config = placed(config | {"instance_group": [{"count": self.instances}]}, device)
        own = {"threads": self.threads, "precision": "float32" if self.precision == TENSORRT else self.precision}
        config["parameters"] = config.get("parameters", {}) | {
            key: {"string_value": str(value)} for key, value in own.items()
        }
        config["max_batch_size"] = max(config["max_batch_size"], self.batch_size)
        batching = {
            "preferred_batch_size": [self.batch_size],
            "max_queue_delay_microseconds": round(1000 * self.queue_delay_ms),
        }
        config["dynamic_batching"] = config.get("dynamic_batching", {}) | batching
        config.pop("optimization", None)
        if self.precision == TENSORRT:
            sizes = {"min_shape": 1, "opt_shape": self.batch_size, "max_shape": config["max_batch_size"]}
            shapes = [
                {"name": name, "parameters": {INPUT: " ".join(map(str, (n, *card.recipe.shape)))}}
                for name, n in sizes.items()
            ]
            engine = {
                "name": "tensorrt",
                "parameters": {"precision": "trt_fp16", "max_batch_size": str(sizes["max_shape"])},
            }
            config["optimization"] = {"execution_accelerators": {"gpu_execution_accelerator": [engine, *shapes]}}
        return config


@dataclass(frozen=True)
class Bench:
    """What all the trials of one search share."""

    card: Card
    device: Device
    config: dict[str, Any]
    concurrency: int
    scratch: Path

    def program(self, precision: str) -> Path:
        return self.scratch / precision

    @contextmanager
    def serving(self, candidate: Candidate, slot: str = "trial") -> Iterator[tuple[str, Load]]:
        """The model's address, and clients that keep it busy."""
        folder = self.scratch / slot / self.card.name
        shutil.rmtree(folder, ignore_errors=True)
        write_labels(self.card, folder)
        (folder / "1").symlink_to(self.program(candidate.precision))
        write_config(folder, candidate.applied(self.config, self.card, self.device))
        with serve(repository=folder.parent) as server:
            url = f"{server.endpoints.url('grpc')}/{self.card.name}"
            with concurrent_requests(
                url, [{INPUT: noise(self.card, 0)}], self.concurrency, 4 * self.concurrency
            ) as load:
                yield url, load


def measure_load(load: Load, seconds: float) -> tuple[float, float, float]:
    """Samples per second, and the p50 and p99 in milliseconds, after a warm-up."""
    load.step()
    load.latencies.clear()
    deadline, steps = time.monotonic() + seconds, [time_step(load)]
    while time.monotonic() < deadline:
        steps.append(time_step(load))
    return len(steps) * load.items / sum(steps), 1000 * load.percentile(50), 1000 * load.percentile(99)
