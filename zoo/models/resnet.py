"""The ResNet family: v1.5 (He et al., 2015) and ResNet-D (He et al., 2018), with basic or bottleneck blocks.

Each publisher nests the same layers differently, and a model here is nested as its checkpoint is: `layer1[0].conv1`
for paddle.vision, `blocks[0].conv0.conv` for PaddleClas. Keys that spell no tree, such as fluid's, get the first of
these that the network has.
"""

from itertools import groupby
from typing import Any

import paddle
from paddle import nn

from checkpoints.architectures.resnet.blueprint import ResNetBlueprint
from checkpoints.architectures.resnet.schemes import NESTED_SCHEMES
from checkpoints.architectures.resnet.topology import FC_BIAS, FC_WEIGHT, Block, Unit
from checkpoints.blueprint import Names
from checkpoints.card import Card
from checkpoints.weights import Weights
from zoo.models.building import beside, common_parent, named_layer, place
from zoo.models.classifier import Classifier, Tensor

_NORM_TENSORS = {"weight": "scale", "bias": "offset", "_mean": "mean", "_variance": "variance"}
_SHORTCUT_NAMES = ("downsample", "short")


class ResidualBlock(nn.Layer):  # type: ignore[misc]
    """Its sublayers are placed from outside, under their publisher's names."""

    def __init__(self) -> None:
        super().__init__()
        self.residual_names: tuple[str, ...] = ()

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for name in self.residual_names:
            y = getattr(self, name)(y)
        for name in _SHORTCUT_NAMES:
            if getattr(self, name, None) is not None:
                x = getattr(self, name)(x)
        return self.relu(y + x)


class ResNet(Classifier):
    """Images [N, 3, H, W] to logits [N, classes]."""

    def __init__(self, card: Card, weights: Weights, layout: str = "NCHW") -> None:
        super().__init__(weights)
        topology = card.topology.holding(weights.tensors)
        assert isinstance(topology, ResNetBlueprint)
        self.topology = topology
        self.layout = layout
        """Inside the network. The input always has its channels first."""
        self.feature_scale = card.network.feature_scale
        self._paths = _paths_of(topology, weights.scheme)
        self.canonical_names = {path: name for name, path in self._paths.items()}

        self._add_stem()
        for block in topology.blocks:
            self._add_block(block)
        self.avgpool = nn.AdaptiveAvgPool2D(1, data_format=layout)
        self.flatten = nn.Flatten()
        self._body_names = tuple(name for name, _ in self.named_children())
        self.watched["flatten"] = "pool"
        self._add_head()

    def forward(self, x: Tensor, keep: Tensor | None = None) -> Tensor:
        """`keep` is a dropout mask for each picture's pooled features."""
        return self._classify(self._features(x, keep))

    def mask_shape(self, samples: int) -> tuple[int, int]:
        return samples, self.topology.features

    def _features(self, x: Tensor, keep: Tensor | None) -> Tensor:
        if self.topology.channels > 3:
            x = paddle.concat([x, 0 * x[:, :1]], axis=1)  # NVIDIA's fourth channel only ever sees zeros
        if self.layout == "NHWC":
            x = x.transpose([0, 2, 3, 1])
        for name in self._body_names:
            x = getattr(self, name)(x)
        return x if keep is None else x * keep

    def _classify(self, features: Tensor) -> Tensor:
        if self.feature_scale != 1:
            features = features * self.feature_scale
        return getattr(self, self._head_name)(features)

    def _activation(self) -> Any:
        return nn.ReLU()

    def _before_residual(self) -> dict[str, Any]:
        """Layers by name, which a block's residual branch starts with."""
        return {}

    def _add_stem(self) -> None:
        for unit in self.topology.stem:
            self._add_unit(unit, activated=True)
        first_block = self.topology.blocks[0].residual[0]
        parent = common_parent(self._convolution_path(self.topology.stem[0]), self._convolution_path(first_block))
        path = ".".join([*parent, "maxpool"])
        place(self, path, nn.MaxPool2D(3, stride=2, padding=1, data_format=self.layout))
        self.watched[path] = "conv1"

    def _add_block(self, block: Block) -> None:
        path = ".".join(common_parent(*map(self._convolution_path, block.residual)))
        layer = ResidualBlock()
        place(self, path, layer)
        leading = self._before_residual()
        for name, sublayer in leading.items():
            layer.add_sublayer(name, sublayer)
        layer.residual_names = (*leading, *self._add_residual(block, path))
        if block.shortcut:
            self._add_unit(block.shortcut, activated=False)
        layer.relu = self._activation()
        self.watched[path] = f"res{block.place}"

    def _add_residual(self, block: Block, block_path: str) -> list[str]:
        """Returns the names of the block's children that run the branch, in order."""
        paths = []
        for unit in block.residual:
            paths += self._add_unit(unit, activated=unit is not block.residual[-1])
        children = [path.removeprefix(f"{block_path}.").partition(".")[0] for path in paths]
        return [name for name, _ in groupby(children)]  # a container runs once for all that it holds

    def _add_unit(self, unit: Unit, activated: bool) -> list[str]:
        """Returns the paths of its convolution, its batch norm and any activation."""
        convolution_path = self._convolution_path(unit)
        norm_path = self._paths[unit.tensor("scale")].removesuffix(".weight")
        if unit.pooled:
            pool = nn.AvgPool2D(2, stride=2, ceil_mode=True, data_format=self.layout)
            place(self, beside(convolution_path, "pool"), pool)
        place(self, convolution_path, self._convolution(unit))
        place(self, norm_path, self._norm(unit))
        if not activated:
            return [convolution_path, norm_path]
        activation_path = beside(norm_path, "relu")  # in paddle.vision's tree, one for the whole block
        place(self, activation_path, self._activation())
        return [convolution_path, norm_path, activation_path]

    def _add_head(self) -> None:
        path = self._paths[FC_WEIGHT].removesuffix(".weight")
        names = self._parameter_names({"weight": FC_WEIGHT, "bias": FC_BIAS})
        settings = {"in_features": self.topology.features, "out_features": self.topology.classes}
        place(self, path, named_layer(nn.Linear, names, settings))
        self._head_name = path.partition(".")[0]
        self.watched[self._head_name] = "fc"

    def _convolution(self, unit: Unit) -> Any:
        settings = {
            "in_channels": unit.inputs,
            "out_channels": unit.outputs,
            "kernel_size": unit.kernel,
            "stride": unit.stride,
            "padding": unit.kernel // 2,
            "bias_attr": False,
            "data_format": self.layout,
        }
        return named_layer(nn.Conv2D, self._parameter_names({"weight": unit.tensor("weights")}), settings)

    def _norm(self, unit: Unit) -> Any:
        names = self._parameter_names({attribute: unit.tensor(role) for attribute, role in _NORM_TENSORS.items()})
        return named_layer(nn.BatchNorm2D, names, {"num_features": unit.outputs, "data_format": self.layout})

    def _parameter_names(self, canonical: Names) -> Names:
        return {attribute: self._origin.parameter_names[name] for attribute, name in canonical.items()}

    def _convolution_path(self, unit: Unit) -> str:
        return self._paths[unit.tensor("weights")].removesuffix(".weight")


def _paths_of(topology: ResNetBlueprint, scheme_name: str) -> Names:
    """Where each tensor lies among the sublayers."""
    nested = [scheme for scheme in NESTED_SCHEMES if scheme in topology.schemes]
    return next((scheme for scheme in nested if scheme.name == scheme_name), nested[0]).keys(topology)
