"""ResNet in PyTorch, from the same weights."""

import os
import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from checkpoints.architectures.resnet.topology import FC_BIAS, FC_WEIGHT, Block, Topology, Unit
from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.download import cache_folder
from checkpoints.weights import Weights
from serving.devices import core_count
from serving.errors import summary
from zoo.bench.steady import CannotRunError
from zoo.bench.workloads import EngineCase
from zoo.core.timing import Workload
from zoo.runtime.engines import Engine
from zoo.runtime.known_answer import noise


def topology_of(card: Card) -> Topology:
    """Only the plain ResNets are rebuilt here."""
    topology = card.topology
    assert isinstance(topology, Topology) and not topology.vd
    return topology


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
    """Like ours, each step starts from a batch with its channels first, so a change of layout is part of its time."""

    training: bool = False
    channels_last: bool = False
    fusion: Literal["frozen", "compiled"] = "frozen"
    """For inference: TorchScript's freezing and oneDNN pass, or torch.compile with frozen weights."""

    def engine(self, weights: Weights, resources: ExitStack) -> Engine:
        import torch

        example = self._tensor(noise(self.card, 0, self.batch_size))
        with torch.no_grad():
            model = (_frozen if self.fusion == "frozen" else _compiled)(self._model(weights), example)

        def infer(*inputs: Array) -> list[Array]:
            with torch.no_grad():
                return [model(self._tensor(inputs[0])).numpy()]

        return infer

    def open(self, resources: ExitStack) -> Workload:
        return self._training_step() if self.training else super().open(resources)

    def _model(self, weights: Weights) -> Any:
        import torch

        torch.set_num_threads(core_count())
        return torch_resnet(topology_of(self.card), weights).to(memory_format=self._layout()).train(self.training)

    def _tensor(self, batch: Array) -> Any:
        import torch

        return torch.from_numpy(batch).contiguous(memory_format=self._layout())

    def _layout(self) -> Any:
        import torch

        return torch.channels_last if self.channels_last else torch.contiguous_format

    def _training_step(self) -> Workload:
        import torch

        model = self._model(self.weights())
        batch = noise(self.card, 0, self.batch_size)
        labels = torch.tensor(np.arange(self.batch_size) % len(self.card.class_table))
        optimizer = torch.optim.SGD(model.parameters(), 1e-4, 0.9, weight_decay=1e-4)

        def train() -> float:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(self._tensor(batch)), labels, label_smoothing=0.1)
            loss.backward()
            optimizer.step()
            return float(loss.detach())

        return Workload(train, self.batch_size)


def _frozen(model: Any, example: Any) -> Any:
    import torch

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*torch.jit.*deprecated")
        frozen = torch.jit.optimize_for_inference(torch.jit.freeze(torch.jit.trace(model, example)))
    for _ in range(2):  # TorchScript profiles its first calls, and optimises after them
        frozen(example)
    return frozen


def _compiled(model: Any, example: Any) -> Any:
    # A worker's temporary folder goes with it, and each process of a row would compile anew.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache_folder() / "torch-compile")
    import torch
    from torch._inductor import config

    config.freezing = True
    config.compile_threads = 1  # no pool of processes, which would linger beside the timing
    try:
        compiled = torch.compile(model, dynamic=False)
        compiled(example)
    except RuntimeError as error:  # above all for want of a C++ compiler
        raise CannotRunError(f"torch.compile fails here ({summary(error)})") from None
    return compiled
