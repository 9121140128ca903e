"""The table's entries for network layers, where Paddle's defaults are most often not PyTorch's."""

import math
from typing import Any

from zoo.porting.values import Value, require


def _each(values: list[int], count: int = 2) -> list[int]:
    return values * count if len(values) == 1 else values


def convolution(
    rank: int, n: Value, x: Value, weight: Value, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> str:
    if isinstance(padding, str):  # "same" puts the odd cell last
        reach = [
            (weight.size(2 + axis) - 1) * step * (padding == "same") for axis, step in enumerate(_each(dilation, rank))
        ]
        padding = [side for total in reach for side in (total // 2, total - total // 2)]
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
    weight, bias = weight or f"paddle.ones_like({mean})", bias or f"paddle.zeros_like({mean})"
    return f"(F.batch_norm({x}, {mean}, {variance}, {weight}, {bias}, momentum={1 - momentum:g}, epsilon={epsilon}),)"


def layer_norm(n: Value, x: Value, shape: list[int], weight: Any, bias: Any, epsilon: float, *unused: Any) -> str:
    weight, bias = (f"{tensor}.flatten()" if tensor and tensor.rank > 1 else tensor for tensor in (weight, bias))
    return f"F.layer_norm({x}, {shape}, {weight}, {bias}, {epsilon})"


def group_norm(n: Value, x: Value, groups: int, weight: Any, bias: Any, epsilon: float, *unused: Any) -> str:
    """As a layer norm, because Paddle 2.6 has no functional group norm."""
    rest, along = [x.size(axis) for axis in range(1, x.rank)], [-1] + [1] * (x.rank - 2)
    width = math.prod(rest) // groups
    source = f"F.layer_norm({x}.reshape([-1, {width}]), [{width}], epsilon={epsilon}).reshape({[-1, *rest]})"
    return source + f" * {weight}.reshape({along})" * bool(weight) + f" + {bias}.reshape({along})" * bool(bias)


def _trimmed(source: str, n: Value, ceil: bool) -> str:
    """In ceil mode PyTorch drops a last window that starts in the padding, and Paddle keeps it."""
    return f"{source}[:, :, :{n.size(2)}, :{n.size(3)}]" if ceil else source


def max_pool(n: Value, x: Value, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool) -> str:
    require(set(dilation) == {1}, "with dilation")
    return _trimmed(
        f"F.max_pool2d({x}, {_each(kernel)}, {_each(stride or kernel)}, {_each(padding)}, ceil_mode={ceil})", n, ceil
    )


def average_pool(
    n: Value, x: Value, kernel: Any, stride: Any, padding: Any, ceil: bool, with_padding: bool, divisor: Any
) -> str:
    """PyTorch counts the padding by default, and Paddle does not."""
    require(divisor is None, "with divisor_override")
    source, padding = str(x), _each(padding)
    if with_padding and any(padding):  # real zeros count everywhere, while the overhang of ceil mode never does
        source, padding = f"F.pad({x}, {[padding[1]] * 2 + [padding[0]] * 2})", [0, 0]
    return _trimmed(
        f"F.avg_pool2d({source}, {_each(kernel)}, {_each(stride or kernel)}, {padding}, {ceil}, exclusive=True)",
        n,
        ceil,
    )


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
        return f'F.pad({x}, {sides}, "{mode}", data_format="{("NCL", "NCHW", "NCDHW")[x.rank - 3]}")'
    if x.rank == 4 and len(sides) <= 4:  # Paddle 3.3's oneDNN corrupts memory on the general form before a convolution
        return f"F.pad({x}, {[*sides, 0, 0][:4]}, value={value or 0.0})"
    pairs = [sides[place : place + 2] for place in range(0, len(sides), 2)] + [[0, 0]] * (x.rank - len(sides) // 2)
    return f"F.pad({x}, {[side for pair in pairs[::-1] for side in pair]}, value={value or 0.0})"


def attention(
    n: Value, query: Value, key: Value, value: Value, mask: Any, rate: float, causal: bool, scale: Any, grouped: bool
) -> str:
    require(not rate and not grouped, "with dropout or grouped queries")
    scores = f"paddle.matmul({query}, {key}, transpose_y=True) * {query.size(-1) ** -0.5 if scale is None else scale}"
    if causal:
        scores += f' + paddle.triu(paddle.full({[query.size(-2), key.size(-2)]}, -1e30, "{n.dtype}"), 1)'
    if mask:
        scores += f" + ({mask.to(n.dtype)} - 1) * 1e30" if mask.dtype == "bool" else f" + {mask}"
    return f"paddle.matmul(F.softmax({scores}), {value})"


def affine_grid(n: Value, theta: Value, size: list[Any], aligned: bool) -> str:
    """One matrix product: Paddle's operator takes no open batch size, and has no kernel on ROCm."""
    require(len(size) == 4, "in three dimensions")
    height, width = n.size(1), n.size(2)
    ys, xs = (
        f"paddle.linspace({-reach}, {reach}, {count})"
        for count in (height, width)
        for reach in [(count > 1) * 1.0 if aligned else 1 - 1 / count]
    )
    base = f"paddle.stack([*paddle.meshgrid({ys}, {xs})[::-1], paddle.ones({[height, width]})], -1).reshape([1, -1, 3])"
    return f'paddle.matmul({base}.astype("{n.dtype}"), {theta}, transpose_y=True).reshape({[-1, height, width, 2]})'


def grid_sample(n: Value, x: Value, grid: Value, mode: int, padding: int, aligned: bool) -> str:
    require(mode < 2, "in bicubic mode")
    modes = ("bilinear", "nearest")[mode], ("zeros", "border", "reflection")[padding]
    return f'F.grid_sample({x}, {grid}, "{modes[0]}", "{modes[1]}", {aligned})'
