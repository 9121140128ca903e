"""One step of training."""

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.weights import Weights
from serving.devices import Device
from serving.paddle_import import import_paddle
from zoo.models.loading import build
from zoo.runtime.modes import dynamic_graph


class EagerStep:
    def __init__(self, card: Card, weights: Weights, device: Device, learning_rate: float = 1e-3) -> None:
        self._paddle, self._device = import_paddle(), device
        with dynamic_graph():
            self.model = build(card, weights, device)
            self.model.train()
            self._optimizer = self._paddle.optimizer.Momentum(learning_rate, 0.9, self.model.parameters())

    def __call__(self, batch: Array, labels: Array) -> float:
        """Update the model from one batch, and return the loss before the update."""
        paddle = self._paddle
        with dynamic_graph():
            loss = paddle.nn.functional.cross_entropy(self.model(paddle.to_tensor(batch)), paddle.to_tensor(labels))
            loss.backward()
            self._optimizer.step()
            self._optimizer.clear_grad()
            self._device.synchronize()
            return float(loss)
