"""How long jobs report their progress without printing."""

from collections.abc import Callable

Progress = Callable[[str, int, "int | None"], None]
"""Called with a task's description, the amount done and the total (None while unknown)."""


class Task(str):
    """A task's description that changes as it goes, such as "Training: loss 0.52". A display keys it by `name`."""

    name: str

    def __new__(cls, name: str, detail: str = "") -> "Task":
        task = super().__new__(cls, f"{name}: {detail}" if detail else name)
        task.name = name
        return task


def silent(task: str, done: int, total: int | None) -> None:
    """Discard a progress report."""
