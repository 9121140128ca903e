"""Functions that a generated layer's source gets a copy of, if it calls them. This file is read, never imported."""

import paddle
import paddle.nn.functional as F


def size(x: paddle.Tensor, axis: int) -> int | paddle.Tensor:
    """A number where it is known, and in a static graph with an open batch size a tensor."""
    return x.shape[axis] if x.shape[axis] >= 0 else paddle.shape(x)[axis].astype("int64")


def where(condition: paddle.Tensor, a: paddle.Tensor, b: paddle.Tensor) -> paddle.Tensor:
    """Broadcasts all three, also over an open batch size."""
    blank = paddle.zeros_like(condition, a.dtype) + paddle.zeros_like(a) + paddle.zeros_like(b)
    return paddle.where(paddle.logical_or(condition, blank.astype("bool")), a + blank, b + blank)


def round_to_even(x: paddle.Tensor) -> paddle.Tensor:
    """Some versions of Paddle round a half away from zero."""
    below = paddle.floor(x)
    rest = x - below
    rounds_up = (rest > 0.5) | ((rest == 0.5) & (below % 2 == 1))
    return below + rounds_up.astype(x.dtype)


def truncated_remainder(a: paddle.Tensor, b: paddle.Tensor) -> paddle.Tensor:
    """It has the sign of `a`, where Paddle's remainder has that of `b`."""
    return paddle.sign(a) * paddle.remainder(paddle.abs(a), paddle.abs(b))


def padded(x: paddle.Tensor, axis: int, before: int, after: int, value: float) -> paddle.Tensor:
    """By concatenation: Paddle 3.3's oneDNN corrupts memory on the general form of `pad`."""
    cell = paddle.full_like(paddle.slice(x, [axis], [0], [1]), value)

    def border(cells: int) -> list[paddle.Tensor]:
        return [paddle.tile(cell, [cells if each == axis else 1 for each in range(x.ndim)])] if cells else []

    return paddle.concat([*border(before), x, *border(after)], axis)


def masked_attention(scores: paddle.Tensor, mask: paddle.Tensor, values: paddle.Tensor) -> paddle.Tensor:
    """The mask is added to the scores. A query that may see no key gets zeros, as in PyTorch, and not NaN."""
    sees_a_key = paddle.any(mask > float("-inf"), -1, keepdim=True).astype(values.dtype)
    finite_mask = paddle.maximum(mask, paddle.full([], paddle.finfo(mask.dtype).min, mask.dtype))
    return paddle.matmul(F.softmax(scores + finite_mask), values) * sees_a_key
