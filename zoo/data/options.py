"""Which data a job reads: the options that every command with --data shares."""

from dataclasses import dataclass
from pathlib import Path

from checkpoints.card import Card
from checkpoints.errors import ZooError
from zoo.data.dataset import Dataset, read_dataset


@dataclass(frozen=True)
class DataOptions:
    path: str | Path
    """A folder or a list."""
    labels: str | Path | None = None
    """A list that lies apart from the folder."""
    class_file: str | Path | None = None
    numbering: str = "auto"
    limit: int | None = None
    """The size of a fixed random subset."""

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise ZooError(f"--limit must be at least 1, not {self.limit}")

    def read(self, card: Card) -> Dataset:
        """The samples, labelled with the card's classes."""
        dataset = read_dataset(
            self.path,
            card.class_table,
            video=card.recipe.is_video,
            labels=self.labels,
            class_file=self.class_file,
            numbering=self.numbering,
        )
        return dataset.subset(self.limit or len(dataset))
