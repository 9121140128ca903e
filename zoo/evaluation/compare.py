"""`zoo compare`: two runs on the same data, sample by sample."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError, some
from zoo.evaluation.statistics import Interval, change_interval
from zoo.evaluation.verdicts import DEFAULT_MARGIN, Verdict, against_baseline, check_fraction
from zoo.reports.folder import choose_folder, write_run
from zoo.reports.runs import Run, read_run

_CHUNK = 1024


@dataclass(frozen=True)
class Change:
    file: str
    label: str
    before: str
    after: str


@dataclass(frozen=True)
class Comparison:
    verdict: Verdict
    reason: str
    baseline: Path
    samples: int
    """Those that either run scored. One that only one run skipped counts as wrong there."""
    top1_before: float
    top1_after: float
    top1_change_interval: Interval
    margin: float
    gained: int
    lost: int
    largest_logit_difference: float
    changed: list[Change]


@dataclass(frozen=True)
class ComparedRuns(Comparison):
    candidate: Path
    differences: dict[str, tuple[str, str]]
    """The settings and versions in which the two runs differ."""
    folder: Path


def compare(
    baseline: str | Path, candidate: str | Path, *, margin: float = DEFAULT_MARGIN, out: str | Path | None = None
) -> ComparedRuns:
    """Passes if the candidate's top-1 is, with 95% confidence, at most `margin` below the baseline's."""
    check_fraction("--margin", margin)
    before, after = read_run(baseline), read_run(candidate)
    folder = choose_folder(out, "compare", keep=(before.folder, after.folder))
    comparison = against(before, after.table, after.logits, margin)
    ours, theirs = before.settings(), after.settings()
    differences = {
        key: (ours.get(key, "-"), theirs.get(key, "-")) for key in ours | theirs if ours.get(key) != theirs.get(key)
    }
    result = ComparedRuns(**vars(comparison), candidate=after.folder, differences=differences, folder=folder)
    write_run(folder, "compare", result, {}, None, {})
    return result


def pair(baseline: Run, table: pd.DataFrame) -> Array:
    """For each row of `table`, the baseline's row for the same content and label, wherever the file lay."""
    mine, theirs = (rows.sort_values(["fingerprint", "label"], kind="stable") for rows in (table, baseline.table))
    if mine.fingerprint.tolist() != theirs.fingerprint.tolist():
        alone = [
            *mine.file[~mine.fingerprint.isin(theirs.fingerprint)],
            *theirs.file[~theirs.fingerprint.isin(mine.fingerprint)],
        ]
        raise ZooError(
            f"{baseline.folder} ran on different data ({len(theirs):,} files against {len(mine):,})"
            + (f": {some(list(dict.fromkeys(alone)), 3)} differ or are in one run only" if alone else "")
        )
    if (offsets := mine.label.to_numpy() - theirs.label.to_numpy()).any():
        how = f"shifted by {offsets[0]:+d}" if len(set(offsets)) == 1 else f"such as {mine.file[offsets != 0].iloc[0]}"
        raise ZooError(
            f"{baseline.folder} ran on different data: the files are the same, "
            f"but {np.count_nonzero(offsets):,} labels differ ({how})"
        )
    rows = np.empty(len(table), np.int64)
    rows[mine.index] = theirs.index
    return rows


def against(baseline: Run, table: pd.DataFrame, logits: Array, margin: float) -> Comparison:
    rows = pair(baseline, table)
    if baseline.logits.shape != logits.shape:
        raise ZooError(f"{baseline.folder} has {baseline.logits.shape[1]} classes, and the other run {logits.shape[1]}")
    before = baseline.table.iloc[rows].reset_index(drop=True)
    samples = int(((before.skipped == "") | (table.skipped == "")).sum())
    gained, lost = (
        int((table.top1_correct & ~before.top1_correct).sum()),
        int((~table.top1_correct & before.top1_correct).sum()),
    )
    both, largest = np.flatnonzero((before.skipped == "") & (table.skipped == "")), 0.0
    for start in range(0, len(both), _CHUNK):
        chosen = both[start : start + _CHUNK]
        largest = float(np.max([largest, np.abs(logits[chosen] - baseline.logits[rows[chosen]]).max()]))
    moved, interval = table.prediction != before.prediction, change_interval(gained, lost, samples)
    columns = (table.file, table.label_name, before.prediction_name, table.prediction_name)
    return Comparison(
        **vars(against_baseline(interval, margin)),
        baseline=baseline.folder,
        samples=samples,
        top1_before=int(before.top1_correct.sum()) / samples,
        top1_after=int(table.top1_correct.sum()) / samples,
        top1_change_interval=interval,
        margin=margin,
        gained=gained,
        lost=lost,
        largest_logit_difference=largest,
        changed=[Change(*row) for row in zip(*(column[moved] for column in columns), strict=True)],
    )
