"""Operators in plain NumPy, channels first, written from their definitions."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from checkpoints.checkpoint import Array


def _windows(x: Array, size: int, stride: int, fill: float = 0) -> Array:
    padded = np.pad(x, [(0, 0), (0, 0), (size // 2,) * 2, (size // 2,) * 2], constant_values=fill)
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]  # type: ignore[call-overload, no-any-return]


def conv2d(x: Array, weight: Array, stride: int) -> Array:
    return np.asarray(np.einsum("nchwij,ocij->nohw", _windows(x, weight.shape[2], stride), weight))


def max_pool2d(x: Array) -> Array:
    return np.asarray(_windows(x, 3, 2, -np.inf).max((4, 5)))


def batch_norm(
    x: Array, scale: Array, offset: Array, mean: Array | None = None, variance: Array | None = None
) -> Array:
    mean, variance = (x.mean((0, 2, 3)), x.var((0, 2, 3))) if mean is None or variance is None else (mean, variance)
    return np.asarray(
        (x - mean[:, None, None]) * (scale / np.sqrt(variance + 1e-5))[:, None, None] + offset[:, None, None]
    )


def log_softmax(x: Array) -> Array:
    return np.asarray(x - np.log(np.exp(x).sum(1, keepdims=True)))


def channel_shuffle(x: Array, groups: int) -> Array:
    return x.reshape(len(x), groups, -1, *x.shape[2:]).swapaxes(1, 2).reshape(x.shape)


def temporal_shift(x: Array, frames: int) -> Array:
    clips, eighth = x.reshape(-1, frames, *x.shape[1:]), x.shape[1] // 8
    shifted = np.zeros_like(clips)
    shifted[:, 1:, :eighth] = clips[:, :-1, :eighth]
    shifted[:, :-1, eighth : 2 * eighth] = clips[:, 1:, eighth : 2 * eighth]
    shifted[:, :, 2 * eighth :] = clips[:, :, 2 * eighth :]
    return shifted.reshape(x.shape)


def clip_by_norm(x: Array, limit: float) -> Array:
    return x * min(1.0, limit / float(np.linalg.norm(x)))


def affine_grid(theta: Array, height: int, width: int, align_corners: bool) -> Array:
    ys, xs = (np.linspace(-1, 1, n) * (1 if align_corners else (n - 1) / n) for n in (height, width))
    return np.asarray(np.einsum("hwk,nck->nhwc", np.stack([*np.meshgrid(xs, ys), np.ones((height, width))], -1), theta))


def grid_sample(x: Array, grid: Array, align_corners: bool) -> Array:
    """Bilinear, with zeros outside: each pixel weighs by how near it is."""

    def weights(coordinate: Array, size: int) -> Array:
        place = (coordinate + 1) * (size - 1) / 2 if align_corners else ((coordinate + 1) * size - 1) / 2
        return np.asarray((1 - np.abs(place[..., None] - np.arange(size))).clip(0))

    return np.asarray(
        np.einsum("nchw,nijh,nijw->ncij", x, weights(grid[..., 1], x.shape[2]), weights(grid[..., 0], x.shape[3]))
    )


def gradient(function: Callable[..., Array], inputs: Sequence[Array], place: int, upstream: Array) -> Array:
    """By central differences in float64."""
    found, step = np.zeros(inputs[place].shape), 1e-6
    for index in np.ndindex(*found.shape):
        for sign in (1, -1):
            moved = inputs[place].copy()
            moved[index] += sign * step
            found[index] += (
                sign * (function(*inputs[:place], moved, *inputs[place + 1 :]) * upstream).sum() / (2 * step)
            )
    return found
