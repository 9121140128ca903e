"""Decompositions, in PyTorch's own operators, of those that neither the table nor PyTorch has one for.

Each takes its operator's arguments. It returns NotImplemented for a use that it leaves as it is.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten = torch.ops.aten
Tensor = Any

_BAG_REDUCTIONS = ("sum", "mean", "amax")
_KEY_PADDING_MASK = 1


def _positions(shape: Sequence[int]) -> Tensor:
    """Each element's place in the flattened tensor."""
    return torch.arange(math.prod(shape)).view(shape)


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _index(x: Tensor, indices: list[Tensor | None]) -> Tensor:
    """Masks become indices. Indices with a slice between them go to the front, where PyTorch puts their result."""
    numeric: list[Tensor | None] = []
    for index in indices:
        numeric += torch.nonzero(index).unbind(1) if _is_mask(index) else [index]
    axes = [axis for axis, index in enumerate(numeric) if index is not None]
    if axes[-1] - axes[0] >= len(axes):
        return aten.index(x.movedim(axes, list(range(len(axes)))), [numeric[axis] for axis in axes])
    if not any(map(_is_mask, indices)):
        return NotImplemented
    return aten.index(x, numeric)


def _index_put(x: Tensor, indices: list[Tensor | None], new: Tensor, accumulate: bool = False) -> Tensor:
    mask = indices[0]
    if len(indices) == 1 and mask is not None and mask.dtype == torch.bool and statically_known_true(new.numel() == 1):
        mask = mask.view(*mask.shape, *[1] * (x.ndim - mask.ndim))
        value = new.reshape(()).to(x.dtype)
        return torch.where(mask, x + value if accumulate else value, x)
    places = aten.index(_positions(x.shape), indices)
    surplus = max(new.ndim - places.ndim, 0)  # leading sizes of 1, which PyTorch allows
    values = new.reshape(new.shape[surplus:]).to(x.dtype).expand(places.shape)
    put = torch.scatter_add if accumulate else torch.scatter
    return put(x.flatten(), 0, places.flatten(), values.flatten()).view(x.shape)


def _select_scatter(x: Tensor, new: Tensor, axis: int, index: int) -> Tensor:
    start = index if index >= 0 else index + x.shape[axis]
    return torch.slice_scatter(x, new.unsqueeze(axis), axis, start, start + 1)


def _masked_scatter(x: Tensor, mask: Tensor, new: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    places = (mask.flatten().cumsum(0) - 1).clamp(min=0)
    return torch.where(mask, new.flatten()[places].view(x.shape), x)


def _as_strided(x: Tensor, size: list[int], stride: list[int], offset: int | None = None) -> Tensor:
    """Only of a tensor that holds every element of its memory, since Paddle's has no others to reach."""
    in_memory = x.permute(sorted(range(x.ndim), key=lambda axis: -x.stride(axis)))
    start = 0 if offset is None else offset - x.storage_offset()
    last = start + sum((length - 1) * step for length, step in zip(size, stride, strict=True))
    if not in_memory.is_contiguous() or start < 0 or last >= x.numel():
        return NotImplemented
    places = torch.full((), start)
    for length, step in zip(size, stride, strict=True):
        places = places.unsqueeze(-1) + torch.arange(length) * step
    return in_memory.flatten()[places]


def _unfold(x: Tensor, axis: int, size: int, step: int) -> Tensor:
    axis %= x.ndim
    windows = torch.arange(0, x.shape[axis] - size + 1, step).unsqueeze(1) + torch.arange(size)
    return aten.index(x, [*[None] * axis, windows]).movedim(axis + 1, -1)


def _variance_and_mean(x: Tensor, axes: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    return torch.var(x, axes, correction=correction, keepdim=keepdim), torch.mean(x, axes, keepdim=keepdim)


def _distances(a: Tensor, b: Tensor, order: float, method: int | None) -> Tensor:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), order, dim=-1)


def _distances_within(x: Tensor, order: float = 2) -> Tensor:
    first, second = torch.triu_indices(len(x), len(x), offset=1)
    return torch.linalg.vector_norm(x[first] - x[second], order, dim=-1)


def _embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scales_gradients: bool = False,
    mode: int = 0,
    is_sparse: bool = False,
    factors: Tensor | None = None,
    has_last_offset: bool = False,
    padding_index: int = -1,
) -> Any:
    """Only the first result is the layer's. The other three serve its gradient, and are left empty."""
    count = offsets.shape[0] - has_last_offset
    rows = F.embedding(indices, weight)
    if factors is not None:
        rows = rows * factors.unsqueeze(1)
    bags = (torch.arange(indices.shape[0]).unsqueeze(1) >= offsets).sum(1) - 1
    bags = bags.masked_fill(indices == padding_index, count)  # one more bag takes what belongs to none
    blank = weight.new_zeros(count + 1, weight.shape[1])
    pooled = blank.scatter_reduce(0, bags.unsqueeze(1).expand_as(rows), rows, _BAG_REDUCTIONS[mode], include_self=False)
    return pooled[:count], *(offsets.new_zeros(0) for _ in range(3))


def _max_pool_1d(
    x: Tensor, kernel: Any, stride: Any = (), padding: Any = (0,), dilation: Any = (1,), ceil: bool = False
) -> Tensor:
    window = ([1, *kernel], [1, *(stride or kernel)], [0, *padding], [1, *dilation])
    return aten.max_pool2d(x.unsqueeze(-2), *window, ceil).squeeze(-2)


def _max_pool_with_indices(
    rank: int, x: Tensor, kernel: Any, stride: Any = (), padding: Any = (0,), dilation: Any = (1,), ceil: bool = False
) -> Any:
    """The largest among the slices that each hold one cell of every window."""
    sides: list[int] = []
    slices_by_axis = []
    for axis in range(-rank, 0):
        cells, step, before, gap = (each[axis % len(each)] for each in (kernel, stride or kernel, padding, dilation))
        reach = x.shape[axis] + 2 * before - gap * (cells - 1) - 1
        windows = (reach + (step - 1 if ceil else 0)) // step + 1
        if (windows - 1) * step >= x.shape[axis] + before:  # a last window that starts in the padding is dropped
            windows -= 1
        sides = [before, before + step, *sides]
        slices_by_axis.append([slice(cell * gap, cell * gap + (windows - 1) * step + 1, step) for cell in range(cells)])

    def by_window(padded: Tensor) -> Tensor:
        return torch.stack([padded[(..., *cell)] for cell in itertools.product(*slices_by_axis)], -1)

    largest, which = by_window(F.pad(x, sides, value=-math.inf)).max(-1)
    places = by_window(F.pad(_positions(x.shape[-rank:]), sides))
    return largest, places.expand(*which.shape, -1).gather(-1, which.unsqueeze(-1)).squeeze(-1)


def _adaptive_max_pool_2d(x: Tensor, size: list[int]) -> Any:
    """Only where the windows are all alike."""
    height, width = x.shape[-2:]
    if height % size[0] or width % size[1]:
        return NotImplemented
    if size == [1, 1]:
        return tuple(each.unsqueeze(-1) for each in x.flatten(-2).max(-1, keepdim=True))
    return _max_pool_with_indices(2, x, [height // size[0], width // size[1]])


def _multi_head_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    needs_weights: bool = True,
    averages_weights: bool = True,
    mask_type: int | None = None,
) -> Any:
    """The fused kernel behind nn.MultiheadAttention. Its mask hides a key wherever it is not zero."""
    query, key, value = (
        F.linear(x, weight, bias).unflatten(-1, (heads, -1)).transpose(1, 2)
        for x, weight, bias in zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    )
    scores = query @ key.transpose(-1, -2) / math.sqrt(width // heads)
    if mask is not None:
        hidden = mask[:, None, None] if mask_type == _KEY_PADDING_MASK else mask
        scores = scores.masked_fill(hidden.bool(), -math.inf)
    weights = scores.softmax(-1)
    result = F.linear((weights @ value).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not needs_weights:
        return result, None
    return result, weights.mean(1) if averages_weights else weights


REWRITES: dict[Any, Callable[..., Any]] = {
    aten.index.Tensor: _index,
    aten.index_put.default: _index_put,
    aten.select_scatter.default: _select_scatter,
    aten.masked_scatter.default: _masked_scatter,
    aten.as_strided.default: _as_strided,
    aten.unfold.default: _unfold,
    aten.var_mean.correction: _variance_and_mean,
    aten._cdist_forward.default: _distances,
    aten._pdist_forward.default: _distances_within,
    aten._embedding_bag.default: _embedding_bag,
    aten._embedding_bag_forward_only.default: _embedding_bag,
    aten.max_pool1d.default: _max_pool_1d,
    aten.max_pool2d_with_indices.default: partial(_max_pool_with_indices, 2),
    aten.max_pool3d_with_indices.default: partial(_max_pool_with_indices, 3),
    aten.adaptive_max_pool2d.default: _adaptive_max_pool_2d,
    aten._native_multi_head_attention.default: _multi_head_attention,
}
