"""A part of a corpus: the samples that are small enough, and a random draw among them."""

import hashlib
import itertools
import math
import re
from pathlib import Path

from checkpoints.errors import ZooError
from zoo.porting.sources import PortSource

META_FILES = ("weight_meta.py", "input_meta.py")
_SHAPE = re.compile(rb"\bshape\s*=\s*[\[(]([\d\s,]*)[\])]")


def draw_sources(
    sources: list[PortSource], count: int | None, seed: int, most_values: float | None
) -> list[PortSource]:
    """`count` of those that have under `most_values` values, in the order of `sources`. None sets no limit.

    A sample's place in the draw follows from the seed and its name alone. So a draw is the same on any machine, and a
    larger one holds the smaller, whose results it can keep.
    """
    shuffled = sorted(sources, key=lambda source: _place_in_draw(source, seed))
    fitting = (source for source in shuffled if most_values is None or count_values(source) < most_values)
    drawn = set(itertools.islice(fitting, count))
    if not drawn:
        raise ZooError(f"none of the {len(sources):,} samples has under {most_values:,.0f} values: raise --max-values")
    return [source for source in sources if source in drawn]


def _place_in_draw(source: PortSource, seed: int) -> bytes:
    name = source.in_corpus or source.name  # so that it is the same whichever folder above it was named
    return hashlib.sha256(f"{seed}:{name}".encode(errors="replace")).digest()


def count_values(source: PortSource) -> int:
    """In a GraphNet sample's weights and inputs, read without running its code. Any other source counts as 0."""
    if source.kind != "graphnet":
        return 0
    files = [Path(source.location, name) for name in META_FILES]
    shapes = [shape for file in files if file.is_file() for shape in _SHAPE.findall(file.read_bytes())]
    return sum(math.prod(map(int, re.findall(rb"\d{1,18}", shape))) for shape in shapes)
