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
    top5: float
    top1_correct: int
    top5_correct: int
    top1_interval: Interval
    top5_interval: Interval
    non_finite: int
    """Samples whose logits hold a NaN or an infinity. They count as wrong."""
    skipped: list[Skipped]


def summarise(table: pd.DataFrame) -> MeasuredAccuracy:
    """The accuracy of a per-sample table."""
    scored = table[table.skipped == ""]
    skipped = [Skipped(row.file, row.skipped) for row in table[table.skipped != ""].itertuples()]
    if scored.empty:
        raise DataError(
            f"none of the {len(table):,} files could be read, such as {skipped[0].file}: {skipped[0].reason}"
        )
    samples = len(scored)
    top1_correct = int(scored.top1_correct.sum())
    top5_correct = int(scored.top5_correct.sum())
    return MeasuredAccuracy(
        samples=samples,
        top1=top1_correct / samples,
        top5=top5_correct / samples,
        top1_correct=top1_correct,
        top5_correct=top5_correct,
        top1_interval=accuracy_interval(top1_correct, samples),
        top5_interval=accuracy_interval(top5_correct, samples),
        non_finite=int((scored.prediction < 0).sum()),
        skipped=skipped,
    )
