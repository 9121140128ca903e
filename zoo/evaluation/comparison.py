"""A run against a baseline run on the same data, sample by sample."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError, some
from zoo.core.agreement import largest_difference
from zoo.core.statistics import change_interval
from zoo.core.verdicts import Interval, Verdict
from zoo.evaluation.criteria import Projection, against_baseline
from zoo.reports.runs import Run

_CHUNK_ROWS = 1024


@dataclass(frozen=True)
class Change:
    """A sample whose prediction changed, with the names of the classes."""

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


def compare_with(
    baseline: Run, table: pd.DataFrame, logits: Array, margin: float, calibration: Collection[str] = ()
) -> Comparison:
    """`table`, `logits` and `calibration` are the run's that is judged."""
    rows, partners = judging_pairs(baseline, table, calibration)
    table = table.iloc[rows].reset_index(drop=True)
    if baseline.logits.shape[1] != logits.shape[1]:
        raise ZooError(f"{baseline.folder} has {baseline.logits.shape[1]} classes, and the other run {logits.shape[1]}")
    before = baseline.table.iloc[partners].reset_index(drop=True)
    samples = int(((before.skipped == "") | (table.skipped == "")).sum())
    gained = int((table.top1_correct & ~before.top1_correct).sum())
    lost = int((~table.top1_correct & before.top1_correct).sum())
    interval = change_interval(gained, lost, samples)

    def interval_at(size: int) -> Interval:
        return change_interval(round(gained * size / samples), round(lost * size / samples), size)

    judgement = against_baseline(interval, margin, Projection(samples, interval_at))

    in_both = np.flatnonzero((before.skipped == "") & (table.skipped == ""))
    chunks = (in_both[start : start + _CHUNK_ROWS] for start in range(0, len(in_both), _CHUNK_ROWS))
    differences = [largest_difference(logits[rows[chunk]], baseline.logits[partners[chunk]]) for chunk in chunks]
    changed = table.assign(before=before.prediction_name)[table.prediction != before.prediction]
    return Comparison(
        verdict=judgement.verdict,
        reason=judgement.reason,
        baseline=baseline.folder,
        samples=samples,
        top1_before=int(before.top1_correct.sum()) / samples,
        top1_after=int(table.top1_correct.sum()) / samples,
        top1_change_interval=interval,
        margin=margin,
        gained=gained,
        lost=lost,
        largest_logit_difference=float(np.max(differences, initial=0)),
        changed=[Change(row.file, row.label_name, row.before, row.prediction_name) for row in changed.itertuples()],
    )


def pair(baseline: Run, table: pd.DataFrame) -> Array:
    """For each row of `table`, the baseline's row for the same content and label, wherever the file lay."""
    return _paired(table, baseline.table, baseline.folder)[1]


def judging_pairs(baseline: Run, table: pd.DataFrame, calibration: Collection[str] = ()) -> tuple[Array, Array]:
    """Rows of `table` and their partners in the baseline. A sample that calibrated either run is in no pair."""
    unfit = {*calibration, *baseline.setup.calibration}
    ours, theirs = (each[~each.fingerprint.isin(unfit)] for each in (table, baseline.table))
    if ours.empty and theirs.empty:
        raise ZooError(f"every sample of {baseline.folder} calibrated the other run, so none is left to compare")
    return _paired(ours, theirs, baseline.folder)


def _paired(ours: pd.DataFrame, theirs: pd.DataFrame, baseline: Path) -> tuple[Array, Array]:
    ours, theirs = (each.sort_values(["fingerprint", "label"], kind="stable") for each in (ours, theirs))
    _require_same_files(ours, theirs, baseline)
    _require_same_labels(ours, theirs, baseline)
    order = np.argsort(ours.index.to_numpy())
    return ours.index.to_numpy()[order], theirs.index.to_numpy()[order]


def _require_same_files(ours: pd.DataFrame, theirs: pd.DataFrame, baseline: Path) -> None:
    if ours.fingerprint.tolist() == theirs.fingerprint.tolist():
        return
    only_ours = ours.file[~ours.fingerprint.isin(theirs.fingerprint)]
    only_theirs = theirs.file[~theirs.fingerprint.isin(ours.fingerprint)]
    unpaired = list(dict.fromkeys([*only_ours, *only_theirs]))
    which = f": {some(unpaired, 3)} differ or are in one run only" if unpaired else ""
    raise ZooError(f"{baseline} ran on different data ({len(theirs):,} files against {len(ours):,}){which}")


def _require_same_labels(ours: pd.DataFrame, theirs: pd.DataFrame, baseline: Path) -> None:
    offsets = ours.label.to_numpy() - theirs.label.to_numpy()
    if not offsets.any():
        return
    how = f"shifted by {offsets[0]:+d}" if len(set(offsets)) == 1 else f"such as {ours.file[offsets != 0].iloc[0]}"
    raise ZooError(
        f"{baseline} ran on different data: the files are the same, "
        f"but {np.count_nonzero(offsets):,} labels differ ({how})"
    )
