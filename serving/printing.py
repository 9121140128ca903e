"""Keeping a library's chatter off the terminal."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path


@contextmanager
def printing_to(log: Path) -> Iterator[None]:
    """Also what C++ prints, and in any thread."""
    originals = {number: os.dup(number) for number in (1, 2)}
    try:
        with log.open("w") as file, redirect_stdout(file), redirect_stderr(file):
            for number in originals:
                os.dup2(file.fileno(), number)
            yield
    finally:
        for number, original in originals.items():
            os.dup2(original, number)
            os.close(original)
