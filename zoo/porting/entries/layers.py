"""Entries for network layers, where Paddle's defaults are most often not PyTorch's."""

import math
from typing import Any

from zoo.porting.values import Value, per_axis, require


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
    require(x.rank == weight.rank, "without a batch dimension")
    if isinstance(padding, str):
        padding = _named_padding(padding, weight, per_axis(dilation, rank))
    options = (
        ("stride", per_axis(stride, rank), [1] * rank),
        ("padding", per_axis(padding, rank), [0] * rank),
        ("dilation", per_axis(dilation, rank), [1] * rank),
        ("groups", groups, 1),
    )
    unusual = "".join(f", {key}={value}" for key, value, usual in options if value != usual)
    return f"F.conv{rank}d({x}, {weight}, {bias}{unusual})"


def transposed_convolution(
    n: Value, x: Value, weight: Value, bias: Any, stride: Any, padding: Any, extra: Any, groups: int, dilation: Any
) -> str:
    require(x.rank == weight.rank, "without a batch dimension")
    rank = weight.rank - 2
    sizes = ", ".join(str(per_axis(each, rank)) for each in (stride, padding, extra))
    options = f"groups={groups}, dilation={per_axis(dilation, rank)}"
    return f"F.conv{rank}d_transpose({x}, {weight}, {bias}, {sizes}, {options})"


def any_convolution(
    n: Value,
    x: Value,
    weight: Value,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    extra: Any,
    groups: int,
) -> str:
    if transposed:
        return transposed_convolution(n, x, weight, bias, stride, padding, extra, groups, dilation)
    return convolution(weight.rank - 2, n, x, weight, bias, stride, padding, dilation, groups)


def batch_norm(
    n: Value, x: Value, weight: Any, bias: Any, mean: Value, variance: Value, momentum: float, epsilon: float
) -> str:
    """Paddle's momentum is the weight of the old value, PyTorch's that of the new."""
    weight = weight or f"paddle.ones_like({mean})"
    bias = bias or f"paddle.zeros_like({mean})"
    return f"(F.batch_norm({x}, {mean}, {variance}, {weight}, {bias}, momentum={1 - momentum:g}, epsilon={epsilon}),)"


def _flat(x: Value | None, dtype: str | None) -> str:
    if x is None:
        return "None"
    return f"{x.to(dtype)}.flatten()" if x.rank > 1 else str(x.to(dtype))


def layer_norm(n: Value, x: Value, shape: list[int], weight: Any, bias: Any, epsilon: float, *unused: Any) -> str:
    x = x.for_sums_of(math.prod(map(x.size, range(-len(shape), 0))))
    return n.cast(f"F.layer_norm({x}, {shape}, {_flat(weight, x.dtype)}, {_flat(bias, x.dtype)}, {epsilon})", x.dtype)


def group_norm(n: Value, x: Value, groups: int, weight: Any, bias: Any, epsilon: float, *unused: Any) -> str:
    """As a layer norm, because Paddle 2.6 has no functional group norm."""
    rest = [x.size(axis) for axis in range(1, x.rank)]
    width = math.prod(rest) // groups
    x = x.for_sums_of(width)
    source = f"F.layer_norm({x}.reshape([-1, {width}]), [{width}], epsilon={epsilon}).reshape({[-1, *rest]})"
    source = n.cast(source, x.dtype)
    per_channel = [-1] + [1] * (x.rank - 2)
    if weight:
        source += f" * {weight}.reshape({per_channel})"
    if bias:
        source += f" + {bias}.reshape({per_channel})"
    return source


def interpolate(mode: str, n: Value, x: Value, size: Any, aligned: bool, scales: Any) -> str:
    exact = all(x.size(2 + axis) * scale == n.size(2 + axis) for axis, scale in enumerate(scales or []))
    require(exact, "with a scale factor that gives a fractional size")
    return f'F.interpolate({x}, {[n.size(2), n.size(3)]}, mode="{mode}", align_corners={aligned})'


def _cropped(x: Value, sides: list[int]) -> Value:
    """Negative padding cuts cells off. The result keeps the shape of `x`, of which only the rank is right."""
    cuts = [f"{max(-before, 0) or ''}:{min(after, 0) or ''}" for before, after in _pairs(sides)]
    return Value(f"{x}[..., {', '.join(reversed(cuts))}]", x.shape, x.dtype)


def _pairs(sides: list[int]) -> list[tuple[int, int]]:
    return list(zip(sides[::2], sides[1::2], strict=True))


def pad(n: Value, x: Value, sides: list[int], mode: str, value: Any) -> str:
    """PyTorch lists the last dimension first. So does Paddle."""
    if min(sides, default=0) < 0:
        require(mode == "constant", f"in {mode} mode with negative padding")
        return pad(n, _cropped(x, sides), [max(side, 0) for side in sides], mode, value)
    if not any(sides):
        return str(x)
    if x.dtype == "bool":  # which Paddle does not pad
        return f'{pad(n, x.to("int32"), sides, mode, float(bool(value)))}.astype("bool")'
    if mode != "constant":
        require(len(sides) == 2 * (x.rank - 2), f"in {mode} mode on the channels")
        layout = ("NCL", "NCHW", "NCDHW")[x.rank - 3]
        return f'F.pad({x}, {sides}, "{mode}", data_format="{layout}")'
    if x.rank == 4 and len(sides) <= 4:
        return f"F.pad({x}, {[*sides, 0, 0][:4]}, value={value or 0.0})"
    source = str(x)
    for place, (before, after) in enumerate(_pairs(sides)):
        if before or after:
            source = f"padded({source}, {x.rank - 1 - place}, {before}, {after}, {value or 0})"
    return source


def attention(
    n: Value, query: Value, key: Value, value: Value, mask: Any, rate: float, causal: bool, scale: Any, grouped: bool
) -> str:
    require(not rate and not grouped, "with dropout or grouped queries")
    if scale is None:
        scale = query.size(-1) ** -0.5
    scores = f"paddle.matmul({query}, {key}, transpose_y=True) * {scale}"
    if causal:
        scores += f' + paddle.triu(paddle.full({[query.size(-2), key.size(-2)]}, -1e30, "{n.dtype}"), 1)'
    if not mask:
        return f"paddle.matmul(F.softmax({scores}), {value})"
    added = f"paddle.log({mask.to(n.dtype)})" if mask.dtype == "bool" else mask.to(n.dtype)
    return f"masked_attention({scores}, {added}, {value})"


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
