"""How many samples would settle a verdict that is inconclusive."""

from bisect import bisect_left
from collections.abc import Callable

from zoo.core.verdicts import Verdict

_MOST_SAMPLES = 10_000_000


def what_would_settle(verdict_at: Callable[[int], Verdict], samples: int) -> str:
    """`verdict_at` gives the verdict on so many samples, were their shares those of the present ones."""
    sizes = range(samples + 1, _MOST_SAMPLES)
    place = bisect_left(sizes, True, key=lambda size: verdict_at(size) != "inconclusive")
    if place == len(sizes):
        return "it lies so near the limit that no number of samples is likely to decide"
    needed = sizes[place]
    step = 10 ** max(0, len(str(needed)) - 2)
    rounded_up = -(-needed // step) * step
    return f"too few samples to decide; if more are like these, about {rounded_up:,} would {verdict_at(needed)} it"
