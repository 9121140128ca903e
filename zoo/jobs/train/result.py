"""What `zoo train` returns and records."""

from dataclasses import dataclass, field
from pathlib import Path

from zoo.core.verdicts import Verdict
from zoo.data.reading import Reading
from zoo.reports.setups import ModelSetup
from zoo.training.recipe import TrainingRecipe


@dataclass(frozen=True)
class HeldOutScore:
    step: int
    top1: float


@dataclass(frozen=True)
class Training:
    verdict: Verdict
    """Measured, or a failure if the loss or the weights stopped being finite."""
    reason: str
    steps: int
    """Those of the last checkpoint."""
    resumed: int
    """The steps that an earlier run in the folder had done."""
    loss: float | None
    """Of the last step. None if there was none."""
    samples_per_second: float | None
    data_wait: float | None
    """The share of the time that was spent waiting for data. Both leave out the first step."""
    top1_before: float | None
    top1_after: float | None
    """The first and the last score on the held-out data, as `validate` counts it. None without such data."""
    skipped: dict[str, str]
    """The training files that could not be read, with the reasons."""
    notes: list[str]
    card: Path
    """The card of the trained model."""
    folder: Path
    scores: list[HeldOutScore] = field(default_factory=list)
    """All that the run has had, also before it was resumed."""
    top1_best: float | None = None
    best_step: int | None = None
    best_card: Path | None = None
    """The card of the checkpoint with the best score. All three are None without held-out data."""
    reading: Reading | None = None
    held_out_reading: Reading | None = None
    """How the two data sets were read."""

    def rows(self) -> list[tuple[str, str]]:
        """The main figures as a table of text."""
        rows = [("card", str(self.card))]
        if self.loss is not None:
            rows.append(("last loss", f"{self.loss:.4f}"))
        if self.samples_per_second:
            rows.append(("speed", f"{self.samples_per_second:.1f} samples/s, {self.data_wait:.1%} waiting for data"))
        if self.top1_after is not None:
            rows.append(("top-1", f"{self.top1_before:.2%} before, {self.top1_after:.2%} after"))
        if self.best_card:
            rows.append(("best", f"{self.top1_best:.2%} after step {self.best_step:,}: {self.best_card}"))
        return rows


@dataclass(frozen=True, kw_only=True)
class TrainingSetup(ModelSetup):
    mode: str
    processes: int
    training: TrainingRecipe
