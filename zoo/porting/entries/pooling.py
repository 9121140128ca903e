"""Entries for pooling, in two or three dimensions."""

import math
from typing import Any

from zoo.porting.values import Value, per_axis, require


def _batched(x: Value, rank: int) -> str:
    """PyTorch also pools one sample that has no batch dimension."""
    return f"{x}.unsqueeze(0)" if x.rank == rank + 1 else str(x)


def _as_result(pooled: str, n: Value, rank: int, ceil: bool = False) -> str:
    """In ceil mode PyTorch drops a last window that starts in the padding, and Paddle keeps it."""
    if ceil:
        pooled += f"[:, :, {', '.join(f':{n.size(axis)}' for axis in range(-rank, 0))}]"
    return f"{pooled}.squeeze(0)" if n.rank == rank + 1 else pooled


def max_pool(
    n: Value, x: Value, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool, *, rank: int = 2
) -> str:
    require(set(dilation) == {1}, "with dilation")
    window = f"{per_axis(kernel, rank)}, {per_axis(stride or kernel, rank)}, {per_axis(padding, rank)}"
    return _as_result(f"F.max_pool{rank}d({_batched(x, rank)}, {window}, ceil_mode={ceil})", n, rank, ceil)


def average_pool(
    n: Value,
    x: Value,
    kernel: Any,
    stride: Any,
    padding: Any,
    ceil: bool,
    with_padding: bool,
    divisor: int | None,
    *,
    rank: int = 2,
) -> str:
    """PyTorch counts the padding by default, and Paddle does not."""
    require(not (divisor and ceil), "with divisor_override in ceil mode")
    source = _batched(x, rank)
    kernel = per_axis(kernel, rank)
    padding = per_axis(padding, rank)
    # Real zeros count everywhere, while the overhang of ceil mode never does.
    if (with_padding or divisor) and any(padding):
        sides = [cells for cells in reversed(padding) for _ in ("before", "after")]
        source = f"F.pad({source}, {sides})" if rank == 2 else f'F.pad({source}, {sides}, data_format="NCDHW")'
        padding = [0] * rank
    pooled = (
        f"F.avg_pool{rank}d({source}, {kernel}, {per_axis(stride or kernel, rank)}, {padding}, {ceil}, exclusive=True)"
    )
    average = _as_result(pooled, n, rank, ceil)
    return f"{average} * {math.prod(kernel) / divisor}" if divisor else average


def adaptive_average_pool(rank: int, n: Value, x: Value, size: list[int]) -> str:
    return _as_result(f"F.adaptive_avg_pool{rank}d({_batched(x, rank)}, {size[0] if rank == 1 else size})", n, rank)
