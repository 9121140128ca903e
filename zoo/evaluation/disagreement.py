"""A bound on the loss of accuracy without labels: only a sample whose top-1 changes can be lost."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from checkpoints.checkpoint import Array
from checkpoints.progress import Progress
from zoo.core.statistics import TAIL
from zoo.core.verdicts import Interval, Judgement, Verdict, against_floor
from zoo.data.dataset import Dataset
from zoo.data.media import DataError
from zoo.data.streams import in_order
from zoo.evaluation.ranking import top_classes
from zoo.evaluation.settling import what_would_settle
from zoo.runtime.session import Session


@dataclass(frozen=True)
class Answers:
    top1: dict[str, int]
    """By the file's fingerprint, so that copies count once. It is -1 where the logits are not finite."""
    unreadable: list[str]


def answers_of(session: Session, dataset: Dataset, progress: Progress) -> Answers:
    answers = Answers({}, [])
    stream = session.stream(dataset, with_fingerprints=True)
    for batch in stream.batches(in_order(np.arange(len(dataset)), session.batch_size)):
        assert batch.fingerprints is not None
        best: Array = top_classes(session.logits(batch.loaded), 1)[0][:, 0]
        for place, index in enumerate(batch.wanted.indices):
            if place in batch.loaded.failures:
                answers.unreadable.append(dataset.files[index])
            else:
                answers.top1[batch.fingerprints[place].decode()] = int(best[place])
        progress("Classifying", int(batch.wanted.indices[-1]) + 1, len(dataset))
    if not answers.top1:
        raise DataError(f"none of the {len(dataset):,} files could be read, such as {answers.unreadable[0]}")
    return answers


def against_float32(float32: Answers, candidate: Answers, margin: float) -> Judgement:
    """On the candidate's samples. One without a finite answer counts as a disagreement."""
    samples = len(candidate.top1)
    changed = sum(answer < 0 or answer != float32.top1.get(file) for file, answer in candidate.top1.items())

    def verdict_at(size: int) -> Verdict:
        low, high = share_interval(changed * size / samples, size)
        return against_floor((-high, -low), -margin)

    verdict = verdict_at(samples)
    low, high = share_interval(changed, samples)
    found = f"without labels: top-1 differs from float32's on {changed:,} of {samples:,} samples"
    limit = f"the margin of {100 * margin:g}"
    if verdict == "pass":
        return Judgement(verdict, f"{found}, so at most {100 * high:.2f} points are lost, within {limit}")
    labels = "labels may show that less is lost"
    if verdict == "fail":
        return Judgement(verdict, f"{found}, so on at least {low:.2%} of such data, over {limit}; {labels}")
    settling = what_would_settle(verdict_at, samples) + (f", and {labels}" if changed else "")
    return Judgement(verdict, f"{found}, so up to {100 * high:.2f} points may be lost, over {limit}: {settling}")


def share_interval(count: float, samples: int) -> Interval:
    """Clopper and Pearson's exact interval. Each end errs with at most the chance TAIL."""
    low = stats.beta.ppf(TAIL, count, samples - count + 1) if count > 0 else 0
    high = stats.beta.isf(TAIL, count + 1, samples - count) if count < samples else 1
    return float(low), float(high)
