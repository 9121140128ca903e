"""Top-1 and top-5, as every job counts them.

A file that cannot be read is left out and named. A sample whose logits are not finite counts as wrong.
Where leaving a file out could help a run to pass, against a published figure or a baseline, the verdict holds it
against the run.
"""

from dataclasses import dataclass

import pandas as pd

from zoo.core.statistics import accuracy_interval
from zoo.core.verdicts import Interval
from zoo.data.media import DataError


@dataclass(frozen=True)
class Skipped:
    file: str
    reason: str


@dataclass(frozen=True)
class MeasuredAccuracy:
    samples: int
    """Those that were scored; the skipped ones are not among them."""
    top1: float
    top5: float | None
    """None for five classes or fewer, like its count and its interval: any answer would be right."""
    top1_correct: int
    top5_correct: int | None
    top1_interval: Interval
    top5_interval: Interval | None
    non_finite: int
    """Samples whose logits hold a NaN or an infinity. They count as wrong."""
    skipped: list[Skipped]

    def rows(self) -> list[list[str]]:
        """As a table of text, under its headings."""
        figures = {"top-1": (self.top1_correct, self.top1_interval), "top-5": (self.top5_correct, self.top5_interval)}
        rows = [["", "accuracy", "right", "95% interval"]]
        for name, (correct, interval) in figures.items():
            if correct is not None and interval is not None:
                low, high = interval
                counts = f"{correct:,} of {self.samples:,}"
                rows.append([name, f"{correct / self.samples:.2%}", counts, f"{low:.2%} to {high:.2%}"])
        return rows


def summarise(table: pd.DataFrame, classes: int) -> MeasuredAccuracy:
    """The accuracy of a per-sample table, for a model of so many classes."""
    scored = table[table.skipped == ""]
    skipped = [Skipped(row.file, row.skipped) for row in table[table.skipped != ""].itertuples()]
    if scored.empty:
        raise DataError(
            f"none of the {len(table):,} files could be read, such as {skipped[0].file}: {skipped[0].reason}"
        )
    samples = len(scored)
    top1_correct = int(scored.top1_correct.sum())
    top5_correct = int(scored.top5_correct.sum())
    has_top5 = classes > 5
    return MeasuredAccuracy(
        samples=samples,
        top1=top1_correct / samples,
        top5=top5_correct / samples if has_top5 else None,
        top1_correct=top1_correct,
        top5_correct=top5_correct if has_top5 else None,
        top1_interval=accuracy_interval(top1_correct, samples),
        top5_interval=accuracy_interval(top5_correct, samples) if has_top5 else None,
        non_finite=int((scored.prediction < 0).sum()),
        skipped=skipped,
    )
