"""The table of operators that the conformance suite runs: Paddle's call beside NumPy's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from checkpoints.checkpoint import Array
from zoo.conformance import references

Shape = tuple[int, ...]

_PICTURES = (2, 4, 5, 5)
_MATRIX = (3, 4)
_VECTOR = (4,)
_BOTH_LAYOUTS = ("NCHW", "NHWC")
_NORM_LIMIT = 0.5


@dataclass(frozen=True)
class Operator:
    name: str
    shapes: tuple[Shape, ...]
    """Of its inputs, channels first."""
    run: Callable[..., Any]
    """Called with Paddle, the layout and a tensor for each shape."""
    reference: Callable[..., Array]
    """Called with an array for each shape."""
    variant: str = ""
    """Tells entries of one name apart."""
    gradients: int | None = None
    """How many of the first inputs get a gradient; by default all."""
    layouts: tuple[str, ...] = ("NCHW",)
    """Under NHWC the first input and the output have their channels last."""
    inference: bool = True
    """False for what only training runs."""


@dataclass(frozen=True)
class Update:
    """One optimizer step, at rate 1, on two parameters whose gradients are given."""

    name: str
    optimizer: Callable[[Any, list[Any]], Any]
    """Called with Paddle and the parameters."""
    reference: Callable[[Array, Array, Array, Array], tuple[Array, Array]]
    """From the two parameters and their gradients to what is subtracted from each."""
    variant: str = ""
    second_needs_clip: bool = True
    inference: bool = False
    sparse: bool = False
    """The first parameter is an embedding, whose gradient holds only some rows."""
    layouts: tuple[str, ...] = ("NCHW",)


def _conv2d(size: int, stride: int) -> Operator:
    def run(paddle: Any, layout: str, x: Any, weight: Any) -> Any:
        return paddle.nn.functional.conv2d(x, weight, stride=stride, padding=size // 2, data_format=layout)

    return Operator(
        "conv2d",
        (_PICTURES, (3, 4, size, size)),
        run,
        partial(references.conv2d, stride=stride),
        variant=f"{size}x{size}/{stride}",
        layouts=_BOTH_LAYOUTS,
    )


def _batch_norm(training: bool) -> Operator:
    """The last input is a deviation, whose square is the variance, since inputs are drawn with either sign."""

    def run(paddle: Any, layout: str, x: Any, scale: Any, offset: Any, mean: Any, deviation: Any) -> Any:
        variance = deviation * deviation
        return paddle.nn.functional.batch_norm(x, mean, variance, scale, offset, training, data_format=layout)

    def reference(x: Array, scale: Array, offset: Array, mean: Array, deviation: Array) -> Array:
        if training:
            return references.batch_norm(x, scale, offset)
        return references.batch_norm(x, scale, offset, mean, deviation * deviation)

    return Operator(
        "batch_norm",
        (_PICTURES, _VECTOR, _VECTOR, _VECTOR, _VECTOR),
        run,
        reference,
        variant="training" if training else "inference",
        gradients=3 if training else 0,
        layouts=_BOTH_LAYOUTS,
        inference=not training,
    )


def _affine_grid(align_corners: bool) -> Operator:
    return Operator(
        "affine_grid",
        ((2, 2, 3),),
        lambda paddle, layout, theta: paddle.nn.functional.affine_grid(theta, [2, 1, 3, 4], align_corners),
        partial(references.affine_grid, height=3, width=4, align_corners=align_corners),
        variant=f"align_corners={align_corners}",
    )


def _grid_sample(align_corners: bool) -> Operator:
    return Operator(
        "grid_sample",
        ((1, 2, 4, 5), (1, 3, 3, 2)),
        lambda paddle, layout, x, grid: paddle.nn.functional.grid_sample(x, grid, align_corners=align_corners),
        partial(references.grid_sample, align_corners=align_corners),
        variant=f"align_corners={align_corners}",
    )


def _momentum(paddle: Any, parameters: list[Any]) -> Any:
    return paddle.optimizer.Momentum(1.0, 0.9, parameters, weight_decay=0.1)


def _sgd_clipped_by_norm(paddle: Any, parameters: list[Any]) -> Any:
    return paddle.optimizer.SGD(1.0, parameters, grad_clip=paddle.nn.ClipGradByNorm(_NORM_LIMIT))


def _sgd_clipped_by_global_norm(paddle: Any, parameters: list[Any]) -> Any:
    return paddle.optimizer.SGD(1.0, parameters, grad_clip=paddle.nn.ClipGradByGlobalNorm(_NORM_LIMIT))


def _decayed(first: Array, second: Array, first_gradient: Array, second_gradient: Array) -> tuple[Array, Array]:
    return first_gradient + first / 10, second_gradient + second / 10


def _each_clipped(first: Array, second: Array, first_gradient: Array, second_gradient: Array) -> tuple[Array, Array]:
    return references.clip_by_norm(first_gradient, _NORM_LIMIT), references.clip_by_norm(second_gradient, _NORM_LIMIT)


def _first_clipped(first: Array, second: Array, first_gradient: Array, second_gradient: Array) -> tuple[Array, Array]:
    return references.clip_by_norm(first_gradient, _NORM_LIMIT), second_gradient


def _clipped_as_one(first: Array, second: Array, first_gradient: Array, second_gradient: Array) -> tuple[Array, Array]:
    clipped = references.clip_by_norm(np.stack([first_gradient, second_gradient]), _NORM_LIMIT)
    return clipped[0], clipped[1]


OPERATORS: tuple[Operator | Update, ...] = (
    _conv2d(size=1, stride=1),
    _conv2d(size=3, stride=2),
    _batch_norm(training=True),
    _batch_norm(training=False),
    Operator(
        "max_pool2d",
        (_PICTURES,),
        lambda paddle, layout, x: paddle.nn.functional.max_pool2d(x, 3, stride=2, padding=1, data_format=layout),
        references.max_pool2d,
        layouts=_BOTH_LAYOUTS,
    ),
    Operator(
        "avg_pool2d",
        (_PICTURES,),
        lambda paddle, layout, x: paddle.nn.functional.avg_pool2d(x, (5, 1), data_format=layout),
        lambda x: x.mean(2, keepdims=True),
        layouts=_BOTH_LAYOUTS,
    ),
    Operator(
        "adaptive_avg_pool2d",
        (_PICTURES,),
        lambda paddle, layout, x: paddle.nn.functional.adaptive_avg_pool2d(x, 1, layout),
        lambda x: x.mean((2, 3), keepdims=True),
        layouts=_BOTH_LAYOUTS,
    ),
    Operator(
        "temporal_shift",
        ((6, 8, 2, 2),),
        lambda paddle, layout, x: paddle.nn.functional.temporal_shift(x, 3, 1 / 8, data_format=layout),
        partial(references.temporal_shift, frames=3),
        layouts=_BOTH_LAYOUTS,
    ),
    Operator(
        "channel_shuffle",
        ((2, 6, 2, 3),),
        lambda paddle, layout, x: paddle.nn.functional.channel_shuffle(x, 2, layout),
        partial(references.channel_shuffle, groups=2),
        layouts=_BOTH_LAYOUTS,
    ),
    Operator("relu", (_MATRIX,), lambda paddle, layout, x: paddle.nn.functional.relu(x), lambda x: x.clip(0)),
    Operator("add", (_MATRIX, _MATRIX), lambda paddle, layout, x, y: x + y, np.add),
    Operator("multiply", (_MATRIX, (3, 1)), lambda paddle, layout, x, y: x * y, np.multiply),
    Operator(
        "multiply",
        (_MATRIX, _MATRIX),
        lambda paddle, layout, x, y: x * y * 3,
        lambda x, y: 3 * x * y,
        variant="then scale",
    ),
    Operator("scale", (_MATRIX,), lambda paddle, layout, x: x * 0.5, lambda x: x / 2),
    Operator(
        "linear",
        (_MATRIX, (4, 2), (2,)),
        lambda paddle, layout, x, weight, bias: paddle.nn.functional.linear(x, weight, bias),
        lambda x, weight, bias: x @ weight + bias,
    ),
    Operator("reshape", (_MATRIX,), lambda paddle, layout, x: x.reshape([-1, 2]), lambda x: x.reshape(-1, 2)),
    Operator("transpose", (_MATRIX,), lambda paddle, layout, x: x.transpose([1, 0]), np.transpose),
    Operator("slice", (_MATRIX,), lambda paddle, layout, x: x[1:], lambda x: x[1:]),
    Operator("split", (_MATRIX,), lambda paddle, layout, x: paddle.split(x, [1, 3], 1)[1], lambda x: x[:, 1:]),
    Operator(
        "concat",
        (_MATRIX, _MATRIX),
        lambda paddle, layout, x, y: paddle.concat((x, y), 1),
        lambda x, y: np.concatenate((x, y), 1),
    ),
    Operator(
        "softmax",
        (_MATRIX,),
        lambda paddle, layout, x: paddle.nn.functional.softmax(x),
        lambda x: np.exp(references.log_softmax(x)),
    ),
    Operator(
        "log_softmax",
        (_MATRIX,),
        lambda paddle, layout, x: paddle.nn.functional.log_softmax(x),
        references.log_softmax,
    ),
    Operator(
        "one_hot",
        (_VECTOR,),
        lambda paddle, layout, x: paddle.nn.functional.one_hot((x > 0).astype("int64"), 3),
        lambda x: np.eye(3)[(x > 0).astype(int)],
        gradients=0,
    ),
    Operator("mean", (_MATRIX,), lambda paddle, layout, x: paddle.mean(x, 1), lambda x: x.mean(1)),
    Operator("sum", (_MATRIX,), lambda paddle, layout, x: paddle.sum(x, 1), lambda x: x.sum(1)),
    Operator(
        "clip_by_norm",
        (_MATRIX,),
        lambda paddle, layout, x: paddle.nn.clip.clip_by_norm(x, _NORM_LIMIT),
        partial(references.clip_by_norm, limit=_NORM_LIMIT),
        gradients=0,
    ),
    _affine_grid(align_corners=True),
    _affine_grid(align_corners=False),
    _grid_sample(align_corners=True),
    _grid_sample(align_corners=False),
    Update("momentum", _momentum, _decayed),
    Update("ClipGradByNorm", _sgd_clipped_by_norm, _each_clipped),
    Update("ClipGradByNorm", _sgd_clipped_by_norm, _first_clipped, variant="need_clip", second_needs_clip=False),
    Update("ClipGradByNorm", _sgd_clipped_by_norm, _each_clipped, variant="sparse", sparse=True),
    Update("ClipGradByGlobalNorm", _sgd_clipped_by_global_norm, _clipped_as_one),
)
