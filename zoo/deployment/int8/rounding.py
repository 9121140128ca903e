"""Weights rounded to 8 bits in such a way that each output keeps its mean."""

import numpy as np

from checkpoints.checkpoint import Array

_LEVELS = 127


def rounded_filters(filters: Array, input_means: Array) -> Array:
    """A convolution's [outputs, inputs of a group, height, width], given the mean of each input channel."""
    outputs, group_inputs = filters.shape[:2]
    by_group = input_means.reshape(-1, group_inputs)
    by_output = np.repeat(by_group, outputs // len(by_group), axis=0)
    means = np.repeat(by_output, filters[0, 0].size, axis=1)
    return _rounded(filters.reshape(outputs, -1), means).reshape(filters.shape)


def rounded_matrix(matrix: Array, input_means: Array) -> Array:
    """A linear layer's [inputs, outputs], given the mean of each input."""
    return np.ascontiguousarray(_rounded(matrix.T, np.broadcast_to(input_means, matrix.T.shape)).T)


def _rounded(rows: Array, means: Array) -> Array:
    """Each row on the grid that oneDNN will give it, whose last level is the row's largest weight.

    Inputs after a ReLU are far from zero on average, so rounding to the nearest level shifts an output as a wrong
    bias would. The weights that lie closest to halfway are rounded the other way until that shift is gone.
    """
    largest = np.abs(rows).max(axis=1, keepdims=True)
    step = np.where(largest > 0, largest / _LEVELS, 1)
    exact = rows / step
    levels = np.rint(exact)
    error = levels - exact
    shift = (error * means).sum(axis=1, keepdims=True)

    turn = -np.sign(error)
    helps = (turn * means * shift < 0) & (np.abs(error) > 0.25)
    order = np.argsort(np.where(helps, -np.abs(error), 0), axis=1)
    gains = np.take_along_axis(np.where(helps, np.abs(means), 0), order, axis=1)
    is_worth_it = (gains > 0) & (gains.cumsum(axis=1) - gains / 2 < np.abs(shift))
    turned = np.zeros(rows.shape, bool)
    np.put_along_axis(turned, order, is_worth_it, axis=1)
    return np.asarray((levels + turn * turned) * step, np.float32)
