"""`zoo validate --diagnose`: which of the usual causes gives back the accuracy, or the baseline's logits."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binom

from checkpoints.checkpoint import Array
from checkpoints.progress import Progress
from zoo.data.dataset import Dataset
from zoo.data.loaders import in_batches
from zoo.evaluation.compare import pair
from zoo.evaluation.known_answer import agreement_tolerance
from zoo.evaluation.layers import first_differing_layer
from zoo.evaluation.statistics import accuracy_interval
from zoo.evaluation.suspects import Suspect, differences, relabellings, usual_suspects
from zoo.reports.runs import Run
from zoo.runtime.runners import open_runner
from zoo.runtime.session import Session

SCREENED, CONFIRMED, MATCHED = 32, 500, 8  # images: to rank the suspects, to test the best, to compare logits
SIGNIFICANCE = 0.005


@dataclass(frozen=True)
class Diagnosis:
    cause: str | None
    """None where nothing that was tried explains the loss."""
    detail: str
    tried: dict[str, str] = field(default_factory=dict)
    """What each change gave."""
    layer: str | None = None


@dataclass(frozen=True)
class Patient:
    """A finished validation whose model is still open."""

    session: Session
    dataset: Dataset
    table: pd.DataFrame
    logits: Array
    progress: Progress

    def draw(self, among: pd.Series, images: int) -> Array:
        """A fixed random choice of the scored rows. A clip costs as much as its frames."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(among & (self.table.skipped == "")))
        return rows[: max(images // (self.session.card.recipe.frames or 1), min(images // 4, 8))]

    def paths(self, rows: Array) -> Sequence[Path]:
        return [self.dataset.path(row) for row in rows]

    def rerun(self, suspect: Suspect, rows: Array, loader: str | None = None) -> Array:
        card = self.session.card.model_copy(update={"recipe": suspect.recipe})
        session = replace(self.session, card=card, loader_name=loader or self.session.loader_name)
        if suspect.recipe.shape == self.session.card.recipe.shape:
            return self._logits(session, suspect, rows)
        if session.weights is None:  # a server takes only its own shape
            return np.full((len(rows), self.logits.shape[1]), np.nan)
        with open_runner(session.runner_name, card, session.weights, session.device, session.threads) as runner:
            return self._logits(replace(session, runner=runner), suspect, rows)

    def _logits(self, session: Session, suspect: Suspect, rows: Array) -> Array:
        parts = []
        for batch, loaded in in_batches(session.loader(), self.paths(rows), session.batch_size):
            parts.append(np.full((len(batch), self.logits.shape[1]), np.nan, np.float32))
            if len(loaded.inputs):
                inputs = loaded.inputs[:, ::-1] if suspect.backwards else loaded.inputs
                read = [place for place in range(len(batch)) if place not in loaded.failures]
                parts[-1][read] = session.runner(np.ascontiguousarray(inputs))
        return np.concatenate(parts)


def by_accuracy(patient: Patient, floor: float | None) -> Diagnosis | None:
    """`floor` is the least top-1 of a healthy run. Without one, only a clear gain is reported."""
    table = patient.table
    scored = table[table.skipped == ""]
    if scored.top1_correct.mean() >= (1 if floor is None else floor):
        return None
    labels, predictions, tried = scored.label.to_numpy(), scored.prediction.to_numpy(), {}
    for cause, remedy, read in relabellings(labels, predictions, patient.session.card.class_table):
        right = read == predictions
        if right.mean() > 0.5 * (floor or 1) and _gains(right, labels == predictions):
            return Diagnosis(cause, f"{remedy}; top-1 is then {right.mean():.1%}")
    tried["labels shifted by one, or in another order"] = "no gain"

    suspects, wrong = usual_suspects(patient.session.card.recipe), patient.draw(~table.top1_correct, SCREENED)
    counts = []
    for done, suspect in enumerate(suspects):
        patient.progress("Diagnosing", done, len(suspects) + 2)
        mended = int((patient.rerun(suspect, wrong).argmax(1) == table.label.to_numpy()[wrong]).sum())
        tried[f"{suspect.cause}: {suspect.remedy}"] = f"mends {mended} of {len(wrong)} mistakes"
        counts.append(mended)
    rows = patient.draw(table.skipped == "", CONFIRMED)
    before = table.top1_correct.to_numpy()[rows]
    # Simple changes come first in the list, and keep their place unless a later one is clearly better.
    leading = [suspect for suspect, count in zip(suspects, counts, strict=True) if count >= max(1, 0.8 * max(counts))]
    best, after = None, before
    for done, suspect in enumerate(leading[:2], len(suspects) + 1):
        right = patient.rerun(suspect, rows).argmax(1) == table.label.to_numpy()[rows]
        if _gains(right, after):
            best, after = suspect, right
        patient.progress("Diagnosing", done, len(suspects) + 2)
    if best is None:
        return None if floor is None else Diagnosis(None, "none of the usual causes explains the loss", tried)
    correct = int(after.sum())
    effect = f"top-1 on {len(rows)} samples goes from {before.mean():.1%} to {correct / len(rows):.1%}"
    if floor is not None and accuracy_interval(correct, len(rows))[1] < floor:
        return Diagnosis(None, f"no one cause explains the loss; {best.cause} explains part: {effect}", tried)
    return Diagnosis(best.cause, f"{best.remedy}; {effect}", tried)


def _gains(after: Array, before: Array) -> bool:
    """The sign test on the samples that changed."""
    gained, lost = int((after & ~before).sum()), int((before & ~after).sum())
    return bool(binom.sf(gained - 1, gained + lost, 0.5) < SIGNIFICANCE)


def by_logits(patient: Patient, baseline: Run) -> Diagnosis | None:
    """None if the logits are the baseline's. Changes are tried with the baseline's loader, so a match is exact."""
    session, partners = patient.session, pair(baseline, patient.table)
    comparable = np.flatnonzero((baseline.table.prediction.to_numpy()[partners] >= 0) & (patient.table.skipped == ""))
    gaps = np.nan_to_num(
        [np.abs(patient.logits[r] - baseline.logits[partners[r]]).max() for r in comparable], nan=np.inf
    )
    rows = comparable[np.argsort(-gaps, kind="stable")[: max(2, MATCHED // (session.card.recipe.frames or 1))]]
    expected = baseline.logits[partners[rows]]
    if not len(rows) or gaps.max() <= (tolerance := agreement_tolerance(expected)):
        return None
    recipe, loader, tried = session.card.recipe, baseline.setup["loader"], {}
    suspects = differences(recipe, baseline.card.recipe) + usual_suspects(recipe)
    if loader != session.loader_name:
        suspects.insert(0, Suspect("loader", f"the baseline used --loader {loader}, and loaders resize apart", recipe))
    for done, suspect in enumerate(suspects):
        patient.progress("Diagnosing", done, len(suspects))
        gap = float(np.abs(patient.rerun(suspect, rows, loader) - expected).max())
        tried[f"{suspect.cause}: {suspect.remedy}"] = f"logits differ by {gap:.2g}"
        if gap <= max(tolerance, min(gaps.max(), np.abs(expected).max()) / 100):
            effect = f"the logits' distance from the baseline's goes from {gaps.max():.2g} to {gap:.2g}"
            return Diagnosis(suspect.cause, f"{suspect.remedy}; {effect}", tried)
    inputs = session.loader()(patient.paths(rows[:1])).inputs
    cause, detail, layer = first_differing_layer(session, baseline, inputs)
    return Diagnosis(cause, f"the logits differ from the baseline's by up to {gaps.max():.2g}, {detail}", tried, layer)
