"""Top-1 and top-5 of a per-sample table, and what they amount to."""

from dataclasses import dataclass

import pandas as pd

from checkpoints.card import Card
from zoo.data.dataset import Dataset
from zoo.data.media import DataError
from zoo.evaluation.statistics import Interval, accuracy_interval
from zoo.evaluation.verdicts import Judgement, against_expected, against_published


@dataclass(frozen=True)
class Skipped:
    file: str
    reason: str


@dataclass(frozen=True)
class Accuracy:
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


def summarise(table: pd.DataFrame) -> Accuracy:
    scored = table[table.skipped == ""]
    skipped = [Skipped(row.file, row.skipped) for row in table[table.skipped != ""].itertuples()]
    count, top1, top5 = len(scored), int(scored.top1_correct.sum()), int(scored.top5_correct.sum())
    if not count:
        raise DataError(
            f"none of the {len(table):,} files could be read, such as {skipped[0].file}: {skipped[0].reason}"
        )
    intervals = accuracy_interval(top1, count), accuracy_interval(top5, count)
    return Accuracy(
        count, top1 / count, top5 / count, top1, top5, *intervals, int((scored.prediction < 0).sum()), skipped
    )


def judge(
    accuracy: Accuracy, card: Card, dataset: Dataset, expect: float | None, margin: float, max_skipped: float
) -> list[Judgement]:
    judgements = [Judgement("measured", "give --expect or a baseline run to have the accuracy judged")]
    if len(accuracy.skipped) > max_skipped * len(dataset):
        share = f"{len(accuracy.skipped):,} of {len(dataset):,} files"
        judgements.append(Judgement("fail", f"{share} were skipped, over the {100 * max_skipped:g}% allowed"))
    if accuracy.non_finite:
        judgements.append(Judgement("fail", f"{accuracy.non_finite:,} samples have logits that are not finite"))
    if expect is not None:
        judgements.append(against_expected(accuracy.top1_interval, expect, margin))
    elif card.accuracy and dataset.split and dataset.split == card.accuracy.split:
        judgements.append(against_published(accuracy.top1_correct, len(dataset), card.accuracy.top1))
    return judgements
