"""From logits to the likeliest classes."""

import numpy as np

from checkpoints.checkpoint import Array
from serving.scores import softmax


def top_classes(logits: Array, count: int) -> tuple[Array, Array]:
    """Each row's best classes and their probabilities. A row that is not finite has class -1."""
    sound = np.isfinite(logits).all(axis=1, keepdims=True)
    logits = np.where(sound, logits, 0).astype(np.float64)
    best = np.argsort(-logits, axis=1, kind="stable")[:, :count]
    return np.where(sound, best, -1), np.where(sound, np.take_along_axis(softmax(logits), best, 1), np.nan)
