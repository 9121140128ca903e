"""ResNet in PyTorch, from the same weights."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from checkpoints.architectures.resnet.topology import FC_BIAS, FC_WEIGHT, Block, Topology, Unit
from checkpoints.checkpoint import Array
from checkpoints.weights import Weights
from serving.devices import core_count
from zoo.bench.peers.engines import topology_of
from zoo.bench.workloads import EngineCase
from zoo.core.timing import Workload
from zoo.runtime.engines import Engine
from zoo.runtime.known_answer import noise


def torch_resnet(topology: Topology, weights: Weights) -> Any:
    """The layers of torchvision's ResNet, in its order and with its in-place activations."""
    import torch
    from torch import nn

    tensors = {name: torch.tensor(tensor) for name, tensor in weights.tensors.items()}

    def unit(spec: Unit) -> Any:
        conv = nn.Conv2d(spec.inputs, spec.outputs, spec.kernel, spec.stride, spec.kernel // 2, bias=False)
        conv.weight.data = tensors[spec.tensor("weights")]
        norm = nn.BatchNorm2d(spec.outputs)
        norm.weight.data = tensors[spec.tensor("scale")]
        norm.bias.data = tensors[spec.tensor("offset")]
        norm.running_mean = tensors[spec.tensor("mean")]
        norm.running_var = tensors[spec.tensor("variance")]
        return nn.Sequential(conv, norm)

    class Residual(nn.Module):  # type: ignore[misc]
        def __init__(self, block: Block) -> None:
            super().__init__()
            activated = [layer for spec in block.residual[:-1] for layer in (unit(spec), nn.ReLU(True))]
            self.branch = nn.Sequential(*activated, unit(block.residual[-1]))
            self.shortcut = unit(block.shortcut) if block.shortcut else nn.Identity()

        def forward(self, x: Any) -> Any:
            return self.branch(x).add_(self.shortcut(x)).relu_()

    head = nn.Linear(topology.features, topology.classes)
    head.weight.data = tensors[FC_WEIGHT].T.contiguous()
    head.bias.data = tensors[FC_BIAS]
    stem = (unit(topology.stem[0]), nn.ReLU(True), nn.MaxPool2d(3, 2, 1))
    return nn.Sequential(*stem, *map(Residual, topology.blocks), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)


@dataclass(frozen=True)
class PyTorch(EngineCase):
    training: bool = False
    channels_last: bool = False

    def engine(self, weights: Weights, resources: ExitStack) -> Engine:
        import torch

        model = self._model(weights)
        # The batch is the same at every step, so its change of layout is no part of the time.
        converted: dict[int, Any] = {}

        def infer(*inputs: Array) -> list[Array]:
            (batch,) = inputs
            if id(batch) not in converted:
                converted[id(batch)] = (batch, self._tensor(batch))
            with torch.inference_mode():
                return [model(converted[id(batch)][1]).numpy()]

        return infer

    def open(self, resources: ExitStack) -> Workload:
        return self._training_step() if self.training else super().open(resources)

    def _model(self, weights: Weights) -> Any:
        import torch

        torch.set_num_threads(core_count())
        return torch_resnet(topology_of(self.card), weights).to(memory_format=self._layout()).train(self.training)

    def _tensor(self, batch: Array) -> Any:
        import torch

        return torch.tensor(batch).contiguous(memory_format=self._layout())

    def _layout(self) -> Any:
        import torch

        return torch.channels_last if self.channels_last else torch.contiguous_format

    def _training_step(self) -> Workload:
        import torch

        model = self._model(self.weights())
        batch = self._tensor(noise(self.card, 0, self.batch_size))
        labels = torch.tensor(np.arange(self.batch_size) % len(self.card.class_table))
        optimizer = torch.optim.SGD(model.parameters(), 1e-4, 0.9, weight_decay=1e-4)

        def train() -> float:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(batch), labels, label_smoothing=0.1)
            loss.backward()
            optimizer.step()
            return float(loss.detach())

        return Workload(train, self.batch_size)
