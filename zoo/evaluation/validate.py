"""`zoo validate`: accuracy on a data set, with a verdict and a run folder."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from checkpoints.card import Card, load_card
from checkpoints.errors import ZooError
from checkpoints.progress import Progress, silent
from zoo.data.dataset import read_dataset
from zoo.data.loaders import DEFAULT_LOADER
from zoo.data.media import fingerprint
from zoo.evaluation.accuracy import Accuracy, judge, summarise
from zoo.evaluation.compare import Comparison, against, pair
from zoo.evaluation.diagnosis import Diagnosis, Patient, by_accuracy, by_logits
from zoo.evaluation.journal import discard_journal
from zoo.evaluation.scoring import score
from zoo.evaluation.statistics import accuracy_interval
from zoo.evaluation.verdicts import DEFAULT_MARGIN, DEFAULT_MAX_SKIPPED, Judgement, Verdict, check_fraction, combine
from zoo.reports.folder import LOGITS, choose_folder, write_run
from zoo.reports.runs import Run, read_run
from zoo.reports.sections import accuracy_sections
from zoo.runtime.cluster import Cluster
from zoo.runtime.runners import DEFAULT_RUNNER
from zoo.runtime.session import open_session


@dataclass(frozen=True)
class Validation(Accuracy):
    verdict: Verdict
    reason: str
    data: Path
    split: str | None
    notes: list[str]
    resumed: int
    samples_per_second: float | None
    comparison: Comparison | None
    diagnosis: Diagnosis | None
    """None unless asked for, and for a healthy run."""
    folder: Path


def validate(
    card: str | Path | Card,
    data: str | Path,
    *,
    labels: str | Path | None = None,
    classes: str | Path | None = None,
    numbering: str = "auto",
    limit: int | None = None,
    weights: str | Path | None = None,
    runner: str = DEFAULT_RUNNER,
    loader: str = DEFAULT_LOADER,
    device: str | None = None,
    threads: int | None = None,
    batch_size: int | None = None,
    expect: float | None = None,
    baseline: str | Path | None = None,
    diagnose: bool = False,
    margin: float = DEFAULT_MARGIN,
    max_skipped: float = DEFAULT_MAX_SKIPPED,
    out: str | Path | None = None,
    resume: bool = True,
    progress: Progress = silent,
) -> Validation:
    """Measure a card's accuracy on `data`, a folder or a list, and judge it.

    An interrupted run resumes when it is repeated with the same `out`. Under paddle.distributed.launch
    the processes share the samples, the first writes the run folder, and all return the result.
    """
    for name, value in (("--expect", expect), ("--margin", margin), ("--max-skipped", max_skipped)):
        check_fraction(name, value)
    if limit is not None and limit < 1:
        raise ZooError(f"--limit must be at least 1, not {limit}")
    record = load_card(card)
    video = record.recipe.frames is not None
    dataset = read_dataset(
        data, record.class_table, video=video, labels=labels, class_file=classes, numbering=numbering
    )
    dataset = dataset.subset(limit or len(dataset))
    earlier = None if baseline is None else read_run(baseline)
    if earlier:  # other data is refused now, and not after the run
        prints = [fingerprint(dataset.path(index)) for index in range(len(dataset))]
        pair(earlier, pd.DataFrame({"file": dataset.files, "fingerprint": prints, "label": dataset.labels}))
    folder = choose_folder(out, "validate", keep=[earlier.folder] if earlier else [])
    cluster = Cluster.from_environment()
    threads = cluster.threads if threads is None else threads
    with open_session(record, weights, runner, loader, device, threads, batch_size, progress) as session:
        cluster.connect(session.device)
        folder = cluster.gather(folder)[0] if out is None else folder
        if not resume:
            discard_journal(folder)
            cluster.gather(None)
        described = session.describe()
        scores = score(session, described, dataset, folder, cluster, progress)
        result = None
        if scores is not None:
            accuracy = summarise(scores.table)
            judgements = judge(accuracy, record, dataset, expect, margin, max_skipped)
            patient = Patient(session, dataset, scores.table, np.load(folder / LOGITS, mmap_mode="r"), progress)
            comparison = against(earlier, scores.table, patient.logits, margin) if earlier else None
            if comparison:
                judgements.append(Judgement(comparison.verdict, comparison.reason))
            diagnosis = _diagnose(patient, earlier, expect, margin) if diagnose else None
            result = Validation(
                **vars(accuracy),
                **vars(combine(judgements)),
                data=Path(data).absolute(),
                split=dataset.split,
                notes=[*dataset.notes, *session.notes],
                resumed=scores.resumed,
                samples_per_second=scores.samples_per_second,
                comparison=comparison,
                diagnosis=diagnosis,
                folder=folder,
            )
            sections = accuracy_sections(scores.table, dataset.root, video)
            write_run(folder, "validate", result, described | {"processes": cluster.size}, scores.table, sections)
        result = cluster.gather(result)[0]
    discard_journal(folder)
    assert result is not None
    return result


def _diagnose(patient: Patient, baseline: Run | None, expect: float | None, margin: float) -> Diagnosis | None:
    if baseline and ((found := by_logits(patient, baseline)) or expect is None):
        return found
    if expect is not None:
        return by_accuracy(patient, expect - margin)
    # On other data than its own split, a published figure only says when to start looking.
    published, scored = patient.session.card.accuracy, patient.table[patient.table.skipped == ""]
    if published and accuracy_interval(int(scored.top1_correct.sum()), len(scored))[1] >= published.top1:
        return None
    return by_accuracy(patient, published.top1 - margin if published else None)
