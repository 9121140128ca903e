"""The table's entries for network layers, where Paddle's defaults are most often not PyTorch's."""

import math
from typing import Any

from zoo.porting.values import Value, require


def _each(values: list[int], count: int = 2) -> list[int]:
    return values * count if len(values) == 1 else values


def linear(n: Value, x: Value, weight: Value, bias: Any) -> str:
    """PyTorch keeps a Linear's weight as [out, in]. It stays so, which also keeps a tied embedding one tensor."""
    product = f"paddle.matmul({x}, {weight}, transpose_y=True)"
    return f"{product} + {bias}" if bias else product


def _named_padding(name: str, weight: Value, dilation: list[int]) -> list[int]:
    """The cells before and after each axis, for "valid" or "same". "same" puts the odd cell last."""
    sides = []
    for axis, step in enumerate(dilation):
        total = (weight.size(2 + axis) - 1) * step if name == "same" else 0
        sides += [total // 2, total - total // 2]
    return sides


def convolution(
    rank: int, n: Value, x: Value, weight: Value, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> str:
    if isinstance(padding, str):
        padding = _named_padding(padding, weight, _each(dilation, rank))
    options = (
        ("stride", _each(stride, rank), [1] * rank),
        ("padding", _each(padding, rank), [0] * rank),
        ("dilation", _each(dilation, rank), [1] * rank),
        ("groups", groups, 1),
    )
    unusual = "".join(f", {key}={value}" for key, value, usual in options if value != usual)
    return f"F.conv{rank}d({x}, {weight}, {bias}{unusual})"


def transposed_convolution(
    n: Value, x: Value, weight: Value, bias: Any, stride: Any, padding: Any, extra: Any, groups: int, dilation: Any
) -> str:
    sizes = f"{_each(stride)}, {_each(padding)}, {_each(extra)}"
    return f"F.conv2d_transpose({x}, {weight}, {bias}, {sizes}, groups={groups}, dilation={_each(dilation)})"


def batch_norm(
    n: Value, x: Value, weight: Any, bias: Any, mean: Value, variance: Value, momentum: float, epsilon: float
) -> str:
    """Paddle's momentum is the weight of the old value, PyTorch's that of the new."""
    weight = weight or f"paddle.ones_like({mean})"
    bias = bias or f"paddle.zeros_like({mean})"
    return f"(F.batch_norm({x}, {mean}, {variance}, {weight}, {bias}, momentum={1 - momentum:g}, epsilon={epsilon}),)"


def _flat(x: Value | None) -> str:
    return f"{x}.flatten()" if x and x.rank > 1 else str(x)


def layer_norm(n: Value, x: Value, shape: list[int], weight: Any, bias: Any, epsilon: float, *unused: Any) -> str:
    return f"F.layer_norm({x}, {shape}, {_flat(weight)}, {_flat(bias)}, {epsilon})"


def group_norm(n: Value, x: Value, groups: int, weight: Any, bias: Any, epsilon: float, *unused: Any) -> str:
    """As a layer norm, because Paddle 2.6 has no functional group norm."""
    rest = [x.size(axis) for axis in range(1, x.rank)]
    width = math.prod(rest) // groups
    source = f"F.layer_norm({x}.reshape([-1, {width}]), [{width}], epsilon={epsilon}).reshape({[-1, *rest]})"
    per_channel = [-1] + [1] * (x.rank - 2)
    if weight:
        source += f" * {weight}.reshape({per_channel})"
    if bias:
        source += f" + {bias}.reshape({per_channel})"
    return source


def _trimmed(source: str, n: Value, ceil: bool) -> str:
    """In ceil mode PyTorch drops a last window that starts in the padding, and Paddle keeps it."""
    return f"{source}[:, :, :{n.size(2)}, :{n.size(3)}]" if ceil else source


def max_pool(n: Value, x: Value, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool) -> str:
    require(set(dilation) == {1}, "with dilation")
    pooled = f"F.max_pool2d({x}, {_each(kernel)}, {_each(stride or kernel)}, {_each(padding)}, ceil_mode={ceil})"
    return _trimmed(pooled, n, ceil)


def average_pool(
    n: Value, x: Value, kernel: Any, stride: Any, padding: Any, ceil: bool, with_padding: bool, divisor: Any
) -> str:
    """PyTorch counts the padding by default, and Paddle does not."""
    require(divisor is None, "with divisor_override")
    source = str(x)
    padding = _each(padding)
    if with_padding and any(padding):  # real zeros count everywhere, while the overhang of ceil mode never does
        rows, columns = padding
        source = f"F.pad({x}, {[columns, columns, rows, rows]})"
        padding = [0, 0]
    pooled = f"F.avg_pool2d({source}, {_each(kernel)}, {_each(stride or kernel)}, {padding}, {ceil}, exclusive=True)"
    return _trimmed(pooled, n, ceil)


def interpolate(mode: str, n: Value, x: Value, size: Any, aligned: bool, scales: Any) -> str:
    exact = all(x.size(2 + axis) * scale == n.size(2 + axis) for axis, scale in enumerate(scales or []))
    require(exact, "with a scale factor that gives a fractional size")
    return f'F.interpolate({x}, {[n.size(2), n.size(3)]}, mode="{mode}", align_corners={aligned})'


def pad(n: Value, x: Value, sides: list[int], mode: str, value: Any) -> str:
    """PyTorch lists the last dimension first. So does Paddle, unless every dimension is listed."""
    require(min(sides) >= 0, "with negative padding")
    if not any(sides):
        return str(x)
    if mode != "constant":
        require(len(sides) == 2 * (x.rank - 2), f"in {mode} mode on the channels")
        layout = ("NCL", "NCHW", "NCDHW")[x.rank - 3]
        return f'F.pad({x}, {sides}, "{mode}", data_format="{layout}")'
    if x.rank == 4 and len(sides) <= 4:  # Paddle 3.3's oneDNN corrupts memory on the general form before a convolution
        return f"F.pad({x}, {[*sides, 0, 0][:4]}, value={value or 0.0})"
    pairs = [sides[place : place + 2] for place in range(0, len(sides), 2)] + [[0, 0]] * (x.rank - len(sides) // 2)
    return f"F.pad({x}, {[side for pair in pairs[::-1] for side in pair]}, value={value or 0.0})"


def attention(
    n: Value, query: Value, key: Value, value: Value, mask: Any, rate: float, causal: bool, scale: Any, grouped: bool
) -> str:
    require(not rate and not grouped, "with dropout or grouped queries")
    if scale is None:
        scale = query.size(-1) ** -0.5
    scores = f"paddle.matmul({query}, {key}, transpose_y=True) * {scale}"
    if causal:
        scores += f' + paddle.triu(paddle.full({[query.size(-2), key.size(-2)]}, -1e30, "{n.dtype}"), 1)'
    if mask:
        scores += f" + ({mask.to(n.dtype)} - 1) * 1e30" if mask.dtype == "bool" else f" + {mask}"
    return f"paddle.matmul(F.softmax({scores}), {value})"


def _grid_line(count: int, aligned: bool) -> str:
    """The centres of `count` cells between -1 and 1. If `aligned`, the outer ones lie on the ends."""
    reach = 1.0 if aligned and count > 1 else 1 - 1 / count
    return f"paddle.linspace({-reach}, {reach}, {count})"


def affine_grid(n: Value, theta: Value, size: list[Any], aligned: bool) -> str:
    """One matrix product: Paddle's operator takes no open batch size, and has no kernel on ROCm."""
    require(len(size) == 4, "in three dimensions")
    height, width = n.size(1), n.size(2)
    ys = _grid_line(height, aligned)
    xs = _grid_line(width, aligned)
    base = f"paddle.stack([*paddle.meshgrid({ys}, {xs})[::-1], paddle.ones({[height, width]})], -1).reshape([1, -1, 3])"
    return f'paddle.matmul({base}.astype("{n.dtype}"), {theta}, transpose_y=True).reshape({[-1, height, width, 2]})'


def grid_sample(n: Value, x: Value, grid: Value, mode: int, padding: int, aligned: bool) -> str:
    require(mode < 2, "in bicubic mode")
    mode_name = ("bilinear", "nearest")[mode]
    padding_name = ("zeros", "border", "reflection")[padding]
    return f'F.grid_sample({x}, {grid}, "{mode_name}", "{padding_name}", {aligned})'
