"""A binary search that steps over what it cannot judge."""

from collections.abc import Callable
from itertools import pairwise

from zoo.core.verdicts import Verdict


def narrow(count: int, judge: Callable[[int], Verdict]) -> tuple[int, int]:
    """Of `count` places, the first good and the last bad, find the last that is "go" and the first that is "no-go".

    Any places left between the two were judged too, and got neither verdict. None is judged twice.
    """
    good = 0
    bad = count - 1
    undecided: set[int] = set()
    while True:
        # Broken nightlies come in runs, so halve the widest untried stretch rather than try a broken one's neighbour.
        tried = sorted({good, bad, *(place for place in undecided if good < place < bad)})
        low, high = max(pairwise(tried), key=lambda stretch: stretch[1] - stretch[0])
        if high - low == 1:
            return good, bad
        place = (low + high) // 2
        verdict = judge(place)
        if verdict == "go":
            good = place
        elif verdict == "no-go":
            bad = place
        else:
            undecided.add(place)
