"""Building Paddle's own layers where a checkpoint's keys put them, under its parameter names."""

from collections.abc import Mapping
from typing import Any

import paddle
from paddle import nn


def named_layer(kind: Any, names: Mapping[str, str], settings: Mapping[str, Any]) -> Any:
    """`kind(**settings)`, whose parameters have these names, by attribute and in the order in which it creates them.

    BatchNorm2D cannot be told what to call its statistics, and `paddle.flops` does not count a subclass. So for the
    length of its constructor, the one instance gets a `create_parameter` of its own.
    """
    layer = kind.__new__(kind)
    remaining = iter(names.items())

    def create_parameter(shape: list[int], attr: Any = None, **unused: Any) -> Any:
        if attr is False:
            return None
        attribute, name = next(remaining)
        blank = paddle.ParamAttr(name, nn.initializer.Constant(0.0), trainable=not attribute.startswith("_"))
        return kind.create_parameter(layer, shape, blank, "float32")

    vars(layer)["create_parameter"] = create_parameter
    layer.__init__(**settings)
    del vars(layer)["create_parameter"]
    for attribute in names:
        layer._parameters[attribute] = getattr(layer, attribute)  # Paddle 2.6 does not register PIR parameters
    return layer


def place(root: Any, path: str, layer: Any) -> None:
    """Add `layer` at a dotted path, after what is there. Each container that the path lacks becomes a Sequential."""
    *containers, name = path.split(".")
    parent = root
    for container in containers:
        if container not in dict(parent.named_children()):
            parent.add_sublayer(container, nn.Sequential())
        parent = getattr(parent, container)
    parent.add_sublayer(name, layer)


def beside(path: str, name: str) -> str:
    """The path of a sibling."""
    return ".".join([*path.split(".")[:-1], name])


def common_parent(*paths: str) -> list[str]:
    """The containers that hold all of these paths."""
    shared = []
    for names in zip(*(path.split(".")[:-1] for path in paths), strict=False):
        if len(set(names)) > 1:
            break
        shared.append(names[0])
    return shared
