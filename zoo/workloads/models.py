"""Workloads that run a model on a batch that is ready in memory."""

import numpy as np

from checkpoints.card import Card
from checkpoints.weights import Weights
from serving.devices import Device
from zoo.evaluation.known_answer import noise
from zoo.runtime.runners import Runner
from zoo.training.step import EagerStep
from zoo.workloads.timing import Workload


def inference(card: Card, runner: Runner, batch_size: int) -> Workload:
    batch = noise(card, 0, batch_size)
    return Workload(lambda: runner(batch), batch_size)


def training_step(card: Card, weights: Weights, device: Device, batch_size: int) -> Workload:
    """Forward, backward and a Momentum update."""
    step, batch = EagerStep(card, weights, device), noise(card, 0, batch_size)
    labels = np.arange(batch_size, dtype=np.int64) % weights.topology.classes
    return Workload(lambda: step(batch, labels), batch_size)
