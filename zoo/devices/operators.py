"""The table of operators that the conformance suite runs: Paddle's call beside NumPy's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from checkpoints.checkpoint import Array
from zoo.devices import references as ref

Shape = tuple[int, ...]
_PICTURE, _ROWS, _VECTOR = (2, 4, 5, 5), (3, 4), (4,)


@dataclass(frozen=True)
class Operator:
    name: str
    shapes: tuple[Shape, ...]
    run: Callable[..., Any]
    """Called with Paddle, the layout and a tensor for each shape."""
    reference: Callable[..., Array]
    variant: str = ""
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
    reference: Callable[[Array, Array, Array, Array], tuple[Array, Array]]
    """From the two parameters and their gradients to what is subtracted from each."""
    variant: str = ""
    second_needs_clip: bool = True
    inference: bool = False
    sparse: bool = False
    """The first parameter is an embedding, whose gradient holds only some rows."""
    layouts: tuple[str, ...] = ("NCHW",)


def _f(paddle: Any) -> Any:
    return paddle.nn.functional


def _clipped(paddle: Any, parameters: list[Any]) -> Any:
    return paddle.optimizer.SGD(1.0, parameters, grad_clip=paddle.nn.ClipGradByNorm(0.5))


def _batch_norm(
    training: bool, paddle: Any, layout: str, x: Any, scale: Any, offset: Any, mean: Any, variance: Any
) -> Any:
    return _f(paddle).batch_norm(x, mean, variance * variance, scale, offset, training, data_format=layout)


def _conv(stride: int, paddle: Any, layout: str, x: Any, weight: Any) -> Any:
    return _f(paddle).conv2d(x, weight, stride=stride, padding=weight.shape[2] // 2, data_format=layout)


def _affine_grid(aligned: bool, paddle: Any, layout: str, theta: Any) -> Any:
    return _f(paddle).affine_grid(theta, [2, 1, 3, 4], aligned)


def _grid_sample(aligned: bool, paddle: Any, layout: str, x: Any, grid: Any) -> Any:
    return _f(paddle).grid_sample(x, grid, align_corners=aligned)


spatial = partial(Operator, layouts=("NCHW", "NHWC"))
_NORM = (_PICTURE, *[_VECTOR] * 4)

OPERATORS: tuple[Operator | Update, ...] = (
    *(
        spatial(
            "conv2d",
            (_PICTURE, (3, 4, size, size)),
            partial(_conv, stride),
            partial(ref.conv2d, stride=stride),
            f"{size}x{size}/{stride}",
        )
        for size, stride in ((1, 1), (3, 2))
    ),
    spatial(
        "batch_norm",
        _NORM,
        partial(_batch_norm, True),
        lambda x, s, b, m, v: ref.batch_norm(x, s, b),
        "training",
        3,
        inference=False,
    ),
    spatial(
        "batch_norm",
        _NORM,
        partial(_batch_norm, False),
        lambda x, s, b, m, v: ref.batch_norm(x, s, b, m, v * v),
        "inference",
        0,
    ),
    spatial("max_pool2d", (_PICTURE,), lambda p, f, x: _f(p).max_pool2d(x, 3, 2, 1, data_format=f), ref.max_pool2d),
    spatial(
        "avg_pool2d",
        (_PICTURE,),
        lambda p, f, x: _f(p).avg_pool2d(x, (5, 1), data_format=f),
        lambda x: x.mean(2, keepdims=True),
    ),
    spatial(
        "adaptive_avg_pool2d",
        (_PICTURE,),
        lambda p, f, x: _f(p).adaptive_avg_pool2d(x, 1, f),
        lambda x: x.mean((2, 3), keepdims=True),
    ),
    spatial(
        "temporal_shift",
        ((6, 8, 2, 2),),
        lambda p, f, x: _f(p).temporal_shift(x, 3, 1 / 8, data_format=f),
        partial(ref.temporal_shift, frames=3),
    ),
    spatial(
        "channel_shuffle",
        ((2, 6, 2, 3),),
        lambda p, f, x: _f(p).channel_shuffle(x, 2, f),
        partial(ref.channel_shuffle, groups=2),
    ),
    Operator("relu", (_ROWS,), lambda p, f, x: _f(p).relu(x), lambda x: x.clip(0)),
    Operator("add", (_ROWS, _ROWS), lambda p, f, x, y: x + y, np.add),
    Operator("multiply", (_ROWS, (3, 1)), lambda p, f, x, y: x * y, np.multiply),
    Operator("multiply", (_ROWS, _ROWS), lambda p, f, x, y: x * y * 3, lambda x, y: 3 * x * y, "then scale"),
    Operator("scale", (_ROWS,), lambda p, f, x: x * 0.5, lambda x: x / 2),
    Operator("linear", (_ROWS, (4, 2), (2,)), lambda p, f, *xs: _f(p).linear(*xs), lambda x, w, b: x @ w + b),
    Operator("reshape", (_ROWS,), lambda p, f, x: x.reshape([-1, 2]), lambda x: x.reshape(-1, 2)),
    Operator("transpose", (_ROWS,), lambda p, f, x: x.transpose([1, 0]), np.transpose),
    Operator("slice", (_ROWS,), lambda p, f, x: x[1:], lambda x: x[1:]),
    Operator("split", (_ROWS,), lambda p, f, x: p.split(x, [1, 3], 1)[1], lambda x: x[:, 1:]),
    Operator("concat", (_ROWS, _ROWS), lambda p, f, *xs: p.concat(xs, 1), lambda *xs: np.concatenate(xs, 1)),
    Operator("softmax", (_ROWS,), lambda p, f, x: _f(p).softmax(x), lambda x: np.exp(ref.log_softmax(x))),
    Operator("log_softmax", (_ROWS,), lambda p, f, x: _f(p).log_softmax(x), ref.log_softmax),
    Operator(
        "one_hot",
        (_VECTOR,),
        lambda p, f, x: _f(p).one_hot((x > 0).astype("int64"), 3),
        lambda x: np.eye(3)[(x > 0).astype(int)],
        gradients=0,
    ),
    Operator("mean", (_ROWS,), lambda p, f, x: p.mean(x, 1), lambda x: x.mean(1)),
    Operator("sum", (_ROWS,), lambda p, f, x: p.sum(x, 1), lambda x: x.sum(1)),
    Operator(
        "clip_by_norm",
        (_ROWS,),
        lambda p, f, x: p.nn.clip.clip_by_norm(x, 0.5),
        partial(ref.clip_by_norm, limit=0.5),
        gradients=0,
    ),
    *(
        Operator(
            name, shapes, partial(run, aligned), partial(reference, align_corners=aligned), f"align_corners={aligned}"
        )
        for name, shapes, run, reference in (
            ("affine_grid", ((2, 2, 3),), _affine_grid, partial(ref.affine_grid, height=3, width=4)),
            ("grid_sample", ((1, 2, 4, 5), (1, 3, 3, 2)), _grid_sample, partial(ref.grid_sample)),
        )
        for aligned in (True, False)
    ),
    Update(
        "momentum",
        lambda p, ps: p.optimizer.Momentum(1.0, 0.9, ps, weight_decay=0.1),
        lambda a, b, g, h: (g + a / 10, h + b / 10),
    ),
    Update("ClipGradByNorm", _clipped, lambda a, b, g, h: (ref.clip_by_norm(g, 0.5), ref.clip_by_norm(h, 0.5))),
    Update(
        "ClipGradByNorm",
        _clipped,
        lambda a, b, g, h: (ref.clip_by_norm(g, 0.5), h),
        "need_clip",
        second_needs_clip=False,
    ),
    Update(
        "ClipGradByNorm",
        _clipped,
        lambda a, b, g, h: (ref.clip_by_norm(g, 0.5), ref.clip_by_norm(h, 0.5)),
        "sparse",
        sparse=True,
    ),
    Update(
        "ClipGradByGlobalNorm",
        lambda p, ps: p.optimizer.SGD(1.0, ps, grad_clip=p.nn.ClipGradByGlobalNorm(0.5)),
        lambda a, b, g, h: tuple(ref.clip_by_norm(np.stack([g, h]), 0.5)),
    ),
)
