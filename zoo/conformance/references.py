"""Operators in plain NumPy, channels first, written from their definitions."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from checkpoints.checkpoint import Array

_BATCH_NORM_EPSILON = 1e-5
_DIFFERENCE_STEP = 1e-6


def conv2d(x: Array, weight: Array, stride: int) -> Array:
    windows = _windows(x, size=weight.shape[2], stride=stride)
    return np.asarray(np.einsum("nchwij,ocij->nohw", windows, weight))


def max_pool2d(x: Array) -> Array:
    windows = _windows(x, size=3, stride=2, fill=-np.inf)
    return np.asarray(windows.max((4, 5)))


def _windows(x: Array, size: int, stride: int, fill: float = 0) -> Array:
    """[N, C, H, W, size, size]: the square around each pixel that a stride lands on."""
    margin = (size // 2, size // 2)
    padded = np.pad(x, [(0, 0), (0, 0), margin, margin], constant_values=fill)
    windows: Array = sliding_window_view(padded, (size, size), (2, 3))  # type: ignore[call-overload]
    return windows[:, :, ::stride, ::stride]


def batch_norm(
    x: Array, scale: Array, offset: Array, mean: Array | None = None, variance: Array | None = None
) -> Array:
    """Without a mean and a variance it uses the batch's own, as in training."""
    if mean is None or variance is None:
        mean = x.mean((0, 2, 3))
        variance = x.var((0, 2, 3))
    gain = scale / np.sqrt(variance + _BATCH_NORM_EPSILON)
    return np.asarray((x - mean[:, None, None]) * gain[:, None, None] + offset[:, None, None])


def log_softmax(x: Array) -> Array:
    return np.asarray(x - np.log(np.exp(x).sum(1, keepdims=True)))


def channel_shuffle(x: Array, groups: int) -> Array:
    grouped = x.reshape(len(x), groups, -1, *x.shape[2:])
    return grouped.swapaxes(1, 2).reshape(x.shape)


def temporal_shift(x: Array, frames: int) -> Array:
    """An eighth of the channels come from the frame before, and an eighth from the frame after."""
    clips = x.reshape(-1, frames, *x.shape[1:])
    eighth = x.shape[1] // 8
    shifted = np.zeros_like(clips)
    shifted[:, 1:, :eighth] = clips[:, :-1, :eighth]
    shifted[:, :-1, eighth : 2 * eighth] = clips[:, 1:, eighth : 2 * eighth]
    shifted[:, :, 2 * eighth :] = clips[:, :, 2 * eighth :]
    return shifted.reshape(x.shape)


def clip_by_norm(x: Array, limit: float) -> Array:
    return x * min(1.0, limit / float(np.linalg.norm(x)))


def affine_grid(theta: Array, height: int, width: int, align_corners: bool) -> Array:
    def pixel_centres(size: int) -> Array:
        reach = 1 if align_corners else (size - 1) / size
        return np.linspace(-1, 1, size) * reach

    xs, ys = np.meshgrid(pixel_centres(width), pixel_centres(height))
    points = np.stack([xs, ys, np.ones((height, width))], -1)
    return np.asarray(np.einsum("hwk,nck->nhwc", points, theta))


def grid_sample(x: Array, grid: Array, align_corners: bool) -> Array:
    """Bilinear, with zeros outside: each pixel weighs by how near it is."""

    def weights(coordinate: Array, size: int) -> Array:
        position = (coordinate + 1) * (size - 1) / 2 if align_corners else ((coordinate + 1) * size - 1) / 2
        distances = np.abs(position[..., None] - np.arange(size))
        return np.asarray((1 - distances).clip(0))

    row_weights = weights(grid[..., 1], x.shape[2])
    column_weights = weights(grid[..., 0], x.shape[3])
    return np.asarray(np.einsum("nchw,nijh,nijw->ncij", x, row_weights, column_weights))


def gradient(function: Callable[..., Array], inputs: Sequence[Array], place: int, upstream: Array) -> Array:
    """Of `sum(function(*inputs) * upstream)` by `inputs[place]`, from central differences in float64."""
    slopes = np.zeros(inputs[place].shape)
    for element in np.ndindex(*slopes.shape):
        for sign in (1, -1):
            moved = list(inputs)
            moved[place] = inputs[place].copy()
            moved[place][element] += sign * _DIFFERENCE_STEP
            loss = (function(*moved) * upstream).sum()
            slopes[element] += sign * loss / (2 * _DIFFERENCE_STEP)
    return slopes
