"""A serving configuration to try."""

from dataclasses import dataclass
from typing import Any

from checkpoints.card import Card
from serving.devices import Device
from serving.scores import INPUT
from serving.signature import takes_batches
from zoo.deployment.precisions import TENSORRT
from zoo.deployment.repository import placed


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
        config["parameters"] = config.get("parameters", {}) | {
            "threads": {"string_value": str(self.threads)},
            "precision": {"string_value": "float32" if self.precision == TENSORRT else self.precision},
        }
        if takes_batches(config):
            config["max_batch_size"] = max(config["max_batch_size"], self.batch_size)
            config["dynamic_batching"] = config.get("dynamic_batching", {}) | {
                "preferred_batch_size": [self.batch_size],
                "max_queue_delay_microseconds": round(1000 * self.queue_delay_ms),
            }
        config.pop("optimization", None)
        if self.precision == TENSORRT:
            accelerators = self._tensorrt_accelerators(card, config["max_batch_size"])
            config["optimization"] = {"execution_accelerators": {"gpu_execution_accelerator": accelerators}}
        return config

    def _tensorrt_accelerators(self, card: Card, max_batch_size: int) -> list[dict[str, Any]]:
        def shape(name: str, batch_size: int) -> dict[str, Any]:
            return {"name": name, "parameters": {INPUT: " ".join(map(str, (batch_size, *card.recipe.shape)))}}

        engine = {"name": "tensorrt", "parameters": {"precision": "trt_fp16", "max_batch_size": str(max_batch_size)}}
        return [engine, shape("min_shape", 1), shape("opt_shape", self.batch_size), shape("max_shape", max_batch_size)]
