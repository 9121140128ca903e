"""What calibration sees of a tensor, and the ways to choose from that the range which its 8 bits cover."""

from collections.abc import Callable

import numpy as np

from checkpoints.checkpoint import Array

# A magnitude's bin is the upper half of its float32 bits: 128 bins to each power of two, whatever the range.
_BINS = 0x7F80  # the first that is not finite
_MIDDLES = ((np.arange(_BINS, dtype=np.uint32) << 16) | 0x8000).view(np.float32).astype(np.float64)


class Magnitudes:
    """A histogram of a tensor's absolute values, over all the batches so far."""

    def __init__(self) -> None:
        self.counts = np.zeros(_BINS, np.int64)
        self.is_signed = False

    def add(self, values: Array) -> None:
        upper_halves = np.ascontiguousarray(values, np.float32).reshape(-1).view(np.uint16)[1::2]
        positive, negative = np.bincount(upper_halves, minlength=0x10000).reshape(2, -1)[:, :_BINS]
        self.counts += positive + negative
        self.is_signed |= bool(negative[1:].any())


def largest(seen: Magnitudes) -> float:
    """Clips nothing. A tensor that was always zero may have any range."""
    used = np.flatnonzero(seen.counts[1:])
    return float(_MIDDLES[used[-1] + 1]) if len(used) else 1.0


def percentile(seen: Magnitudes) -> float:
    """Clips one in 100,000 of the values that are not zero."""
    below = np.cumsum(seen.counts[1:])
    return float(_MIDDLES[np.searchsorted(below, 0.99999 * below[-1]) + 1]) if below[-1] else 1.0


def least_squares(seen: Magnitudes) -> float:
    """Balances the error of clipping against that of rounding."""
    used = np.flatnonzero(seen.counts)
    values, counts = _MIDDLES[used], seen.counts[used]
    levels = 127 if seen.is_signed else 255
    limits = largest(seen) * np.geomspace(1, 1 / 32, 41)[:, None]
    rounding = np.minimum(values**2, (limits / levels) ** 2 / 12)
    errors = np.where(values > limits, (values - limits) ** 2, rounding) @ counts
    return float(limits[np.argmin(errors), 0])


def seven_bits(seen: Magnitudes) -> float:
    """Without VNNI, oneDNN adds pairs of products in 16 bits, which unsigned values of all 8 bits can overflow."""
    return least_squares(seen) * (1 if seen.is_signed else 2)


Method = Callable[[Magnitudes], float]
METHODS: dict[str, Method] = {
    "least squares": least_squares,
    "least squares in 7 bits": seven_bits,
    "a percentile": percentile,
    "the largest value": largest,
}
"""Of two that do equally well, the first is taken."""
