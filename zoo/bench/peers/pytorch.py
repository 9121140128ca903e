"""ResNet in PyTorch, from the same weights."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from checkpoints.topology import FC_BIAS, FC_WEIGHT, Unit
from checkpoints.weights import Weights
from serving.devices import core_count
from zoo.bench.workloads import ModelCase
from zoo.core.timing import Workload
from zoo.runtime.known_answer import noise


def torch_resnet(weights: Weights) -> Any:
    """The layers of torchvision's ResNet, in its order and with its in-place activations."""
    import torch
    from torch import nn

    tensors = {name: torch.tensor(tensor) for name, tensor in weights.tensors.items()}
    topology = weights.topology

    def unit(spec: Unit) -> Any:
        conv = nn.Conv2d(spec.inputs, spec.outputs, spec.kernel, spec.stride, spec.kernel // 2, bias=False)
        conv.weight.data = tensors[spec.tensor("weights")]
        norm = nn.BatchNorm2d(spec.outputs)
        norm.weight.data = tensors[spec.tensor("scale")]
        norm.bias.data = tensors[spec.tensor("offset")]
        norm.running_mean = tensors[spec.tensor("mean")]
        norm.running_var = tensors[spec.tensor("variance")]
        return nn.Sequential(conv, norm)

    class Bottleneck(nn.Module):  # type: ignore[misc]
        def __init__(self, block: Any) -> None:
            super().__init__()
            self.branch = nn.Sequential(
                unit(block.reduce), nn.ReLU(True), unit(block.spatial), nn.ReLU(True), unit(block.expand)
            )
            self.shortcut = unit(block.shortcut) if block.shortcut else nn.Identity()

        def forward(self, x: Any) -> Any:
            return self.branch(x).add_(self.shortcut(x)).relu_()

    head = nn.Linear(topology.features, topology.classes)
    head.weight.data = tensors[FC_WEIGHT].T.contiguous()
    head.bias.data = tensors[FC_BIAS]
    stem = (unit(topology.stem), nn.ReLU(True), nn.MaxPool2d(3, 2, 1))
    return nn.Sequential(*stem, *map(Bottleneck, topology.blocks), nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)


@dataclass(frozen=True)
class PyTorch(ModelCase):
    training: bool = False
    channels_last: bool = False

    def open(self, resources: ExitStack) -> Workload:
        import torch

        torch.set_num_threads(core_count())
        layout = torch.channels_last if self.channels_last else torch.contiguous_format
        model = torch_resnet(self.weights()).to(memory_format=layout).train(self.training)
        batch = torch.tensor(noise(self.card, 0, self.batch_size)).contiguous(memory_format=layout)
        labels = torch.tensor(np.arange(self.batch_size) % len(self.card.class_table))
        optimizer = torch.optim.SGD(model.parameters(), 1e-4, 0.9, weight_decay=1e-4)

        def infer() -> Any:
            with torch.inference_mode():
                return model(batch)

        def train() -> float:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(batch), labels, label_smoothing=0.1)
            loss.backward()
            optimizer.step()
            return float(loss.detach())

        return Workload(train if self.training else infer, self.batch_size)
