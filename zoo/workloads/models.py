"""Workloads that run a model on a batch that is ready in memory."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.weights import Weights
from serving.devices import Device
from zoo.data.iterator import to_paddle
from zoo.evaluation.known_answer import noise
from zoo.runtime.cluster import Cluster
from zoo.runtime.runners import Runner
from zoo.training.modes import open_step
from zoo.training.recipe import TrainingRecipe
from zoo.training.step import Snapshot
from zoo.workloads.timing import Workload


def inference(card: Card, runner: Runner, batch_size: int) -> Workload:
    batch = noise(card, 0, batch_size)
    return Workload(lambda: runner(batch), batch_size)


def training_step(card: Card, weights: Weights, device: Device, batch_size: int, mode: str = "eager") -> Workload:
    """A step of `zoo train`: forward, the smoothed loss, backward and a Momentum update."""
    step, inputs = timed_step(card, weights, device, batch_size, mode), to_paddle(noise(card, 0, batch_size))
    labels, numbers = np.arange(batch_size, dtype=np.int64) % weights.topology.classes, count()
    return Workload(lambda: step(next(numbers), inputs, labels), batch_size)


def timed_step(
    card: Card, weights: Weights, device: Device, batch_size: int, mode: str
) -> Callable[[int, Any, Array], float]:
    recipe = TrainingRecipe(batch_size=batch_size, steps=10**9, warmup=0, learning_rate=1e-4)
    recipe = recipe.settled(0, 1, card.recipe.frames, device.is_cpu, new_head=False)
    step = open_step(mode, card, Snapshot(weights), recipe, device, Cluster())

    def checked(number: int, inputs: Any, labels: Array) -> float:
        if not np.isfinite(loss := step(number, inputs, labels)[0]):
            raise ArithmeticError(f"the loss is {loss}, so this is not training that is worth timing")
        return loss

    return checked
