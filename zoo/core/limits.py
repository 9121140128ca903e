"""The ranges of numbers that users give. Each lies far above real use, and far below what would exhaust a machine."""

import math
import os
from collections.abc import Sequence

from checkpoints.errors import ZooError

MOST_BATCH_SIZE = 65_536
MOST_THREADS = 4_096
MOST_CONCURRENCY = 4_096
MOST_SECONDS = 30 * 86_400


def check_range(flag: str, value: float | None, least: float, most: float) -> None:
    """None is a value that was not given. NaN is in no range."""
    if value is not None and not least <= value <= most:
        raise ZooError(f"{flag} must be at least {least:,} and at most {most:,}, not {value:,}")


def check_batch_fits(batch_size: int, sample_shape: Sequence[int]) -> None:
    """Refuse a batch whose float32 inputs alone are larger than the machine's memory."""
    needed = 4 * batch_size * math.prod(sample_shape)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if needed > memory:
        raise ZooError(
            f"the inputs of a batch of {batch_size:,} take {needed / 2**30:,.0f} GiB, and this machine has "
            f"{memory / 2**30:,.0f}: lower --batch-size"
        )
