"""How long jobs report their progress without printing."""

from collections.abc import Callable

Progress = Callable[[str, int, "int | None"], None]
"""Called with a task's description, the amount done and the total (None while unknown)."""


def silent(task: str, done: int, total: int | None) -> None:
    """Discard a progress report."""
