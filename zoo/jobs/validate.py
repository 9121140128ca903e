"""`zoo validate`: accuracy on a data set, with a verdict and a run folder."""

from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from checkpoints.card import Card, load_card
from checkpoints.errors import ZooError
from checkpoints.progress import Progress, silent
from checkpoints.weights import Weights
from serving.devices import CPU, Device
from serving.tf32 import tf32_off
from zoo.core.cluster import Cluster
from zoo.core.verdicts import Judgement, Verdict, combine
from zoo.data.dataset import Dataset, read_data
from zoo.data.loaders import DEFAULT_LOADER
from zoo.data.options import DataOptions
from zoo.data.reading import Reading
from zoo.data.streams import fingerprints_of
from zoo.deployment.availability import check_name, check_precision
from zoo.deployment.calibration import Calibration, choose_calibration, write_calibrated
from zoo.deployment.precisions import TENSORRT
from zoo.evaluation.comparison import Comparison, compare_with, judging_pairs
from zoo.evaluation.criteria import DEFAULT_MARGIN, DEFAULT_MAX_SKIPPED, Criteria, judge
from zoo.evaluation.diagnosis import Diagnosis, find_cause, hint_at_a_cause
from zoo.evaluation.gallery import accuracy_sections
from zoo.evaluation.journal import discard_journal, has_journal
from zoo.evaluation.metrics import MeasuredAccuracy, summarise
from zoo.evaluation.rerun import ScoredRun
from zoo.evaluation.scoring import Scores, owning_for_scores, score
from zoo.reports.folder import RunFolder, choose_folder
from zoo.reports.ownership import refuse_other_weights
from zoo.reports.runs import Run, read_run
from zoo.reports.setups import EvaluationSetup, tf32_difference
from zoo.runtime.lowering import Lowering
from zoo.runtime.runners import DEFAULT_RUNNER
from zoo.runtime.session import SessionOptions, check_runner_lowers, open_session


@dataclass(frozen=True)
class Validation(MeasuredAccuracy):
    verdict: Verdict
    reason: str
    data: Path
    split: str | None
    """The published split, if the data is exactly one."""
    notes: list[str]
    resumed: int
    """The samples that an interrupted run had scored already."""
    samples_per_second: float | None
    comparison: Comparison | None
    """None without a baseline."""
    diagnosis: Diagnosis | None
    """None unless asked for, and for a healthy run."""
    folder: Path
    reading: Reading | None = None
    """How the data was read."""


@dataclass(frozen=True, kw_only=True)
class ValidationPlan:
    """`validate`'s arguments, grouped. Other jobs that need a validation give one of these to `run_validation`."""

    card: Card
    data: DataOptions
    session: SessionOptions
    criteria: Criteria
    baseline: str | Path | None = None
    diagnose: bool = False
    out: str | Path | None = None
    resume: bool = False
    calibration: Calibration | None = None
    """What the model was calibrated on, and so must not be scored on."""


def validate(
    card: str | Path | Card,
    data: str | Path,
    *,
    labels: str | Path | None = None,
    classes: str | Path | None = None,
    numbering: str = "auto",
    encoding: str | None = None,
    columns: str | None = None,
    split: str | None = None,
    limit: int | None = None,
    weights: str | Path | None = None,
    runner: str = DEFAULT_RUNNER,
    loader: str = DEFAULT_LOADER,
    device: str | None = None,
    threads: int | None = None,
    batch_size: int | None = None,
    precision: str = "float32",
    calibration: str | Path | None = None,
    expect: float | None = None,
    baseline: str | Path | None = None,
    diagnose: bool = False,
    margin: float = DEFAULT_MARGIN,
    max_skipped: float = DEFAULT_MAX_SKIPPED,
    out: str | Path | None = None,
    resume: bool = True,
    progress: Progress = silent,
) -> Validation:
    """Measure a card's accuracy on a data set, and judge it.

    Under paddle.distributed.launch the processes share the samples, the first writes the run folder, and all
    return the result.

    Args:
        card: A built-in card's name, the path of a card, or a Card.
        data: A folder of class folders, or a list of files and their labels.
        labels: The list, where it lies apart from the folder `data`.
        classes: A file that says which class each number stands for.
        numbering: How labels count: "auto", "zero-based", "one-based", "devkit" or "names".
        encoding: That of the list and the class file. By default it is detected.
        columns: The list's columns of files and of labels, by heading or by number from 1, as in "photo,species".
        split: The splits of the data to read, as in "test" or "val1,val2", or "all". By default the job's own.
        limit: Score only a fixed random subset of this size.
        weights: A checkpoint to use in place of the card's own.
        runner: "inference", "eager", "legacy", "pir", or a Triton's address: http://HOST:PORT or grpc://HOST:PORT.
        loader: "dali", or "reference", which follows the recipe to the pixel.
        device: Such as "cpu" or "gpu:0". By default a GPU if there is one.
        threads: CPU threads. By default this process's share of the cores.
        batch_size: Samples per batch. By default it suits the device and the model.
        precision: "float32"; on a CPU "bfloat16" or "int8"; elsewhere "float16". The program is `tune`'s.
        calibration: Files to calibrate "int8" on. A folder needs no labels. By default a part of the data does, and
            is then not scored.
        expect: The top-1 to expect, as a fraction.
        baseline: A run folder on the same data to judge against.
        diagnose: If the accuracy is short, look for the cause. On a GPU it turns TF32 off.
        margin: The loss of top-1 to accept against `expect` or `baseline`, as a fraction.
        max_skipped: The share of unreadable files above which the run fails.
        out: The run folder. By default a new one under runs/.
        resume: Go on with an unfinished run in `out`. False starts afresh, also over another model's run.
        progress: Hears of the download and of each batch.

    Returns:
        Top-1 and top-5 with their intervals, and the files that were skipped. The verdict is "pass", "fail" or
        "inconclusive", or "measured" where there is nothing to judge by.

    Raises:
        ZooError: The card, the weights, the data, the device, the precision or the server cannot be used, the
            baseline ran on other data, or `out` is in use, holds another run, or has a file of yours in the way.
    """
    plan = ValidationPlan(
        criteria=Criteria(expect=expect, margin=margin, max_skipped=max_skipped),
        data=DataOptions(data, labels, classes, numbering, encoding, columns, limit, split=split),
        card=load_card(card),
        session=SessionOptions(
            weights=weights, runner=runner, loader=loader, device=device, threads=threads, batch_size=batch_size
        ),
        baseline=baseline,
        diagnose=diagnose,
        out=out,
        resume=resume,
    )
    check_name(precision)
    if calibration is not None and precision != "int8":
        raise ZooError("--calibration is for --precision int8")
    if precision != "float32":
        plan = _lowered(plan, precision, calibration, progress)
    with tf32_off() if diagnose else nullcontext():
        return run_validation(plan, progress)


def _lowered(plan: ValidationPlan, precision: str, path: str | Path | None, progress: Progress) -> ValidationPlan:
    check_runner_lowers(plan.session.runner, precision)
    if precision == TENSORRT:
        raise ZooError(f"{TENSORRT} runs only in Triton: export it, and validate that server with --runner")
    if plan.diagnose:
        raise ZooError("--diagnose looks for faults in the data and the recipe: run it without --precision")
    calibration = None
    if precision == "int8":
        plan.card.require_classifier()
        whole = read_data(replace(plan.data, limit=None), plan.card) if path is None else None
        calibration = choose_calibration(plan.card, whole, path)
    lowering = Lowering(precision, partial(_write_lowered, plan.card, precision, calibration, progress))
    return replace(plan, session=replace(plan.session, lowering=lowering), calibration=calibration)


def _write_lowered(
    card: Card,
    precision: str,
    calibration: Calibration | None,
    progress: Progress,
    weights: Weights,
    device: Device,
    folder: Path,
) -> list[str]:
    check_precision(card, precision, device)
    return write_calibrated(card, weights, precision, calibration, folder, progress)


def run_validation(plan: ValidationPlan, progress: Progress = silent) -> Validation:
    dataset = read_data(plan.data, plan.card)
    cluster = Cluster.from_environment()
    threads = cluster.threads if plan.session.threads is None else plan.session.threads
    options = replace(plan.session, threads=threads)
    options.check()
    calibration: tuple[str, ...] = ()
    if plan.calibration:
        dataset = plan.calibration.held_out_of(dataset, threads)
        calibration = plan.calibration.fingerprints
    baseline = None if plan.baseline is None else _read_baseline(plan.baseline, dataset, calibration, threads)
    if plan.diagnose and baseline and (baseline.setup.lower_precision or baseline.setup.calibration):
        raise ZooError(f"--diagnose needs a baseline in float32, and {baseline.folder} ran in a lower precision")
    path = choose_folder(plan.out, "validate", keep=[baseline.folder] if baseline else [])

    with ExitStack() as resources:
        if cluster.is_first:
            resources.enter_context(owning_for_scores(path, "validate", plan.card.name if plan.resume else None))
        else:
            has_journal(path)  # on another machine, too, the user's own journal/ is refused
        session = resources.enter_context(open_session(plan.card, options, progress, len(dataset)))
        cluster.connect(CPU if session.weights is None else session.device)  # behind a server, only DALI uses a GPU
        folder = RunFolder(cluster.from_first(path) if plan.out is None else path, "validate")
        setup = replace(session.describe(cluster.size), calibration=calibration)
        if plan.resume:
            refuse_other_weights(folder.path, "validate", setup.weights)
        else:
            discard_journal(folder.path)
            cluster.gather(None)  # no process starts a new journal while another removes the old
        scores = score(session, setup, dataset, folder, cluster, progress)
        result = None
        if scores is not None:
            accuracy = summarise(scores.table, len(plan.card.class_table))
            run = ScoredRun(session, dataset, scores.table, scores.logits, accuracy)
            result = _conclude(plan, run, scores, baseline, folder.path, progress)
            if baseline:
                result = _with_tf32_first(result, baseline.setup, setup)
            sections = accuracy_sections(run.table, dataset, plan.card.recipe.is_video)
            folder.publish(result, setup=setup, samples=run.table, sections=sections | {"read": dataset.reading})
        shared = cluster.from_first(result)
        discard_journal(folder.path)
    return shared


def _conclude(
    plan: ValidationPlan, run: ScoredRun, scores: Scores, baseline: Run | None, folder: Path, progress: Progress
) -> Validation:
    calibration = plan.calibration.fingerprints if plan.calibration else ()
    comparison = compare_with(baseline, run.table, run.logits, plan.criteria.margin, calibration) if baseline else None
    judgement = _judge(plan, run.dataset, run.accuracy, comparison)
    hints = [] if plan.diagnose else hint_at_a_cause(run.table, run.accuracy, len(plan.card.class_table))
    return Validation(
        **vars(run.accuracy),
        verdict=judgement.verdict,
        reason=judgement.reason,
        data=Path(plan.data.path).absolute(),
        split=run.dataset.split,
        notes=[*run.dataset.notes, *run.session.notes, *hints],
        resumed=scores.resumed,
        samples_per_second=scores.samples_per_second,
        comparison=comparison,
        diagnosis=find_cause(run, baseline, plan.criteria, progress) if plan.diagnose else None,
        folder=folder,
        reading=run.dataset.reading,
    )


def _with_tf32_first(result: Validation, baseline: EvaluationSetup, ours: EvaluationSetup) -> Validation:
    """If the two runs differ in TF32, the notes and the diagnosis start with that."""
    difference = tf32_difference(baseline, ours)
    if difference is None:
        return result
    diagnosis = result.diagnosis
    if diagnosis:
        diagnosis = replace(diagnosis, detail=f"{difference}; {diagnosis.detail}")
    return replace(result, notes=[difference, *result.notes], diagnosis=diagnosis)


def _read_baseline(folder: str | Path, dataset: Dataset, calibration: tuple[str, ...], threads: int) -> Run:
    """One that ran on other data is refused now, and not after the run."""
    baseline = read_run(folder)
    fingerprints = fingerprints_of(dataset, np.arange(len(dataset)), threads).astype(str)
    table = pd.DataFrame({"file": dataset.files, "fingerprint": fingerprints, "label": dataset.labels})
    judging_pairs(baseline, table, calibration)
    return baseline


def _judge(
    plan: ValidationPlan, dataset: Dataset, accuracy: MeasuredAccuracy, comparison: Comparison | None
) -> Judgement:
    judgements = judge(accuracy, plan.card, dataset, plan.criteria)
    if comparison:
        judgements.append(Judgement(comparison.verdict, comparison.reason))
    return combine(judgements)
