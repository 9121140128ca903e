"""A serving configuration to try."""

from dataclasses import dataclass
from typing import Any

from checkpoints.card import Card
from serving.devices import Device
from serving.queues import USUAL_LIMIT
from serving.signature import takes_batches
from zoo.deployment.precision_settings import with_ort, with_precision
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
    ort: bool = False
    """Whether ONNX Runtime runs it, in float32."""

    @property
    def arithmetic(self) -> str:
        """The precision, and the engine where that is not Paddle."""
        return f"{self.precision} by ort" if self.ort else self.precision

    def __str__(self) -> str:
        batching = f"batch {self.batch_size}, delay {self.queue_delay_ms:g} ms"
        return f"{self.arithmetic}, {self.instances} x {self.threads} threads, {batching}"

    def applied(self, config: dict[str, Any], card: Card, device: Device) -> dict[str, Any]:
        """`config` with these settings, and all its others as they were."""
        config = placed(config | {"instance_group": [{"count": self.instances}]}, device)
        config["parameters"] = config.get("parameters", {}) | {"threads": {"string_value": str(self.threads)}}
        if takes_batches(config):
            if "dynamic_batching" not in config:  # once it is written, the backend no longer supplies a limit
                config["parameters"] = USUAL_LIMIT | config["parameters"]
            config["max_batch_size"] = max(config["max_batch_size"], self.batch_size)
            config["dynamic_batching"] = config.get("dynamic_batching", {}) | {
                "preferred_batch_size": [self.batch_size],
                "max_queue_delay_microseconds": round(1000 * self.queue_delay_ms),
            }
        config.pop("optimization", None)
        config = with_precision(config, self.precision, card, self.batch_size)
        return with_ort(config) if self.ort else config
