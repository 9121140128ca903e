"""ResNet v1.5 (He et al., 2015, with the stride on the 3x3 convolution).

Each publisher nests the same 267 tensors differently. So the layers here are functions of a table of
parameters, and the parameters hang in whatever tree the checkpoint's keys spell. `state_dict()`,
`paddle.save` and exports then give the published names with no translation.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F

from checkpoints.checkpoint import Array
from checkpoints.topology import FC_BIAS, FC_WEIGHT, Block, Unit
from checkpoints.weights import Weights

Tensor = Any  # an eager tensor, a legacy Variable or a PIR Value
Settings = Callable[[str], dict[str, Any]]
"""From a canonical name to the training settings of its ParamAttr."""

_NORM_MOMENTUM = 0.9
_NORM_EPSILON = 1e-5


class ResNet(paddle.nn.Layer):  # type: ignore[misc]
    """Images [N, 3, H, W] to logits [N, classes]."""

    def __init__(
        self, weights: Weights, feature_scale: float = 1.0, settings: Settings | None = None, layout: str = "NCHW"
    ) -> None:
        super().__init__()
        self.freeze_norm = False
        """Whether batch norm uses its stored statistics in training too."""
        self.layout = layout
        """Inside the network. The input always has its channels first."""
        self.topology = weights.topology
        self.feature_scale = feature_scale
        self.notes = weights.notes
        """What loading set aside or replaced."""
        self._origin = replace(weights, tensors={})
        self._stored_types = {name: tensor.dtype for name, tensor in weights.tensors.items()}
        self._scope: Any = None
        # PIR values dangle once their program is freed.
        self._program = None if paddle.in_dynamic_mode() else paddle.static.default_main_program()
        self.tensors: dict[str, Tensor] = {}
        """The parameters by canonical name."""
        # A fresh name space lets a second model take the same parameter names.
        with paddle.utils.unique_name.guard():
            for name, key in weights.keys.items():
                self.tensors[name] = self._new_parameter(name, settings(name) if settings else {})
                self._attach(key, self.tensors[name])

    def _new_parameter(self, name: str, settings: dict[str, Any]) -> Tensor:
        trainable = not name.endswith(("_mean", "_variance"))
        parameter = self.create_parameter(
            list(self.topology.shapes[name]),
            paddle.ParamAttr(self._origin.parameter_names[name], trainable=trainable, **settings),
            dtype="float32",
            default_initializer=paddle.nn.initializer.Constant(0.0),
        )
        parameter.stop_gradient = not trainable
        return parameter

    def _attach(self, key: str, parameter: Tensor) -> None:
        """Hang `parameter` where its state-dict `key` says, making the sublayers on the way."""
        *path, leaf = key.split(".")
        layer = self
        for name in path:
            if name not in layer._sub_layers:
                layer.add_sublayer(name, paddle.nn.Layer())
            layer = layer._sub_layers[name]
        layer._parameters[leaf] = parameter  # add_parameter refuses PIR parameters in Paddle 2.6

    def assign(self, weights: Weights, place: Any) -> None:
        """Copy the values in: into the tensors themselves, or in a static graph into the global scope."""
        self._scope = None if paddle.in_dynamic_mode() else paddle.static.global_scope()
        for name, parameter in self.tensors.items():
            value = np.ascontiguousarray(weights.tensors[name], np.float32)
            if self._scope is None:
                parameter.set_value(value)
            else:
                self._scope.var(self._origin.parameter_names[name]).get_tensor().set(value, place)

    def snapshot(self) -> Weights:
        """The present values. Each is in the type that it was stored in, where that loses nothing."""
        tensors = {name: _narrowed(self._value(name), self._stored_types[name]) for name in self.tensors}
        return replace(self._origin, tensors=tensors, notes=())

    def _value(self, name: str) -> Array:
        if self._scope is None:
            return np.asarray(self.tensors[name].numpy())
        return np.array(self._scope.find_var(self._origin.parameter_names[name]).get_tensor())

    def forward(self, x: Tensor, keep: Tensor | None = None) -> Tensor:
        """`keep` is a dropout mask for each picture's pooled features."""
        for _, output in self.layers(x, keep):  # noqa: B007
            pass
        return output

    def layers(self, x: Tensor, keep: Tensor | None = None) -> Iterator[tuple[str, Tensor]]:
        """The output of the stem, of each block and of the head, by name."""
        if self.topology.channels > 3:
            x = paddle.concat([x, 0 * x[:, :1]], axis=1)  # NVIDIA's fourth channel only ever sees zeros
        if self.layout == "NHWC":
            x = x.transpose([0, 2, 3, 1])
        x = F.relu(self.conv_norm(x, self.topology.stem))
        x = F.max_pool2d(x, 3, stride=2, padding=1, data_format=self.layout)
        yield "conv1", x
        for block in self.topology.blocks:
            x = self.bottleneck(x, block)
            yield f"res{block.reduce.place}", x
        x = F.adaptive_avg_pool2d(x, 1, self.layout)
        x = x.reshape([-1, self.topology.features])
        if keep is not None:
            x = x * keep
        x = self.consensus(x)
        yield "pool", x
        if self.feature_scale != 1:
            x = x * self.feature_scale
        yield "fc", F.linear(x, self._tensor(FC_WEIGHT), self._tensor(FC_BIAS))

    def bottleneck(self, x: Tensor, block: Block) -> Tensor:
        y = self.residual_input(x)
        y = F.relu(self.conv_norm(y, block.reduce))
        y = F.relu(self.conv_norm(y, block.spatial))
        y = self.conv_norm(y, block.expand)
        shortcut = self.conv_norm(x, block.shortcut) if block.shortcut else x
        return F.relu(y + shortcut)

    def residual_input(self, x: Tensor) -> Tensor:
        """What a block's residual branch sees of the block's input. TSM shifts it in time."""
        return x

    def consensus(self, features: Tensor) -> Tensor:
        """From each picture's features to each sample's. TSM averages over a clip."""
        return features

    def conv_norm(self, x: Tensor, unit: Unit) -> Tensor:
        weight = self._tensor(unit.tensor("weights"))
        mean = self._tensor(unit.tensor("mean"))
        variance = self._tensor(unit.tensor("variance"))
        scale = self._tensor(unit.tensor("scale"))
        offset = self._tensor(unit.tensor("offset"))
        x = F.conv2d(x, weight, stride=unit.stride, padding=unit.kernel // 2, data_format=self.layout)
        return F.batch_norm(
            x,
            mean,
            variance,
            scale,
            offset,
            training=self.training,
            momentum=_NORM_MOMENTUM,
            epsilon=_NORM_EPSILON,
            data_format=self.layout,
            use_global_stats=self.freeze_norm or not self.training,
        )

    def _tensor(self, name: str) -> Tensor:
        """Under paddle.jit, Paddle 2.6 makes graph variables only of the parameters of layers that are called."""
        if self._program is None and not paddle.in_dynamic_mode() and not paddle.base.framework.in_pir_mode():
            return paddle.base.dygraph.base._convert_into_variable(self.tensors[name])
        return self.tensors[name]


def _narrowed(value: Array, dtype: np.dtype[Any]) -> Array:
    """`value` as `dtype` if that loses nothing, and else as it is."""
    if value.dtype == dtype:
        return value
    narrow = value.astype(dtype)
    return narrow if np.array_equal(narrow.astype(np.float32), value) else value
