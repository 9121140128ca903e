"""`zoo tune`: the fastest serving configuration that keeps the accuracy."""

import tempfile
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from checkpoints.card import Card, load_card
from checkpoints.errors import ZooError
from checkpoints.progress import Progress, silent
from serving.devices import find_device
from serving.repository import read_config
from zoo.bench.load import UNOFFICIAL
from zoo.core.limits import MOST_CONCURRENCY, MOST_SECONDS, check_range
from zoo.core.verdicts import Judgement
from zoo.data.options import DataOptions
from zoo.data.unlabelled import has_labels, read_with_or_without_labels
from zoo.deployment.calibration import choose_calibration
from zoo.deployment.candidates import Candidate
from zoo.deployment.installing import check_installable
from zoo.deployment.precision_settings import precision_in
from zoo.deployment.repository import model_config
from zoo.evaluation.criteria import DEFAULT_MARGIN, Criteria
from zoo.jobs.tune.accuracy import AccuracyCheck
from zoo.jobs.tune.result import Tuning, plot_attempts
from zoo.jobs.tune.search import Search, SearchLimits
from zoo.jobs.tune.testbed import Testbed
from zoo.jobs.validate import ValidationPlan
from zoo.models.sources import source_of
from zoo.reports.folder import choose_folder, owning
from zoo.reports.setups import ModelSetup
from zoo.runtime.inputs import check_model, with_inputs
from zoo.runtime.session import SessionOptions


@dataclass(frozen=True, kw_only=True)
class TuningSetup(ModelSetup):
    concurrency: int


def tune(
    card: str | Path | Card,
    repository: str | Path = "models",
    *,
    data: str | Path | None = None,
    calibration: str | Path | None = None,
    labels: str | Path | None = None,
    classes: str | Path | None = None,
    numbering: str = "auto",
    encoding: str | None = None,
    columns: str | None = None,
    split: str | None = None,
    limit: int | None = None,
    inputs: str | Path | None = None,
    weights: str | Path | None = None,
    device: str | None = None,
    concurrency: int = 8,
    p99_ms: float | None = None,
    budget: float = 600,
    margin: float = DEFAULT_MARGIN,
    out: str | Path | None = None,
    progress: Progress = silent,
) -> Tuning:
    """Find the fastest serving configuration that keeps the accuracy, and write it into a model repository.

    It changes one setting at a time against a real Triton: precision or ONNX Runtime, instances and threads, batch
    size, queue delay.

    Args:
        card: A built-in card's name, the path of a card, or a Card.
        repository: The model repository that gets the winner.
        data: Labelled data for the accuracy check, or a plain folder of files, on which top-1 must then stay
            float32's. Without it only float32 is tried.
        calibration: Files to calibrate INT8 on. A folder needs no labels. By default a part of the data does, and
            then does not judge INT8.
        labels: The list, where it lies apart from the folder `data`.
        classes: A file that says which class each number stands for.
        numbering: How labels count: "auto", "zero-based", "one-based", "devkit" or "names".
        encoding: That of the list and the class file. By default it is detected.
        columns: The list's columns of files and of labels, by heading or by number from 1, as in "photo,species".
        split: The splits of the data to read, as in "test" or "val1,val2", or "all". By default the job's own.
        limit: Check the accuracy on a fixed random subset of this size.
        inputs: A .npz or .npy file for an export that is no classifier. By default its inputs are generated.
        weights: A checkpoint to use in place of the card's own.
        device: Such as "cpu" or "gpu:0". By default a GPU if there is one.
        concurrency: The requests in flight to tune for. With `p99_ms`, the most in flight.
        p99_ms: The highest p99 latency to accept, in milliseconds. The winner holds the highest rate within it.
        budget: Seconds of trials after which no new one starts. Unless it is 0, each precision gets its trial.
            Calibration, the accuracy checks and measuring the best one again come on top.
        margin: The loss of top-1 to accept, as a fraction.
        out: The run folder. By default a new one under runs/.
        progress: Hears of each trial.

    Returns:
        Every trial, and the winner. The verdict is "fail" if no candidate passed, and nothing is then written.
        It is "inconclusive" if the budget ended before rates that might keep `p99_ms` were tried.

    Raises:
        ZooError: The card, the weights, the data or the device cannot be used, or the repository has a model of
            this name with another recipe or other classes.
    """
    criteria = Criteria(margin=margin)
    check_range("--concurrency", concurrency, 1, MOST_CONCURRENCY)
    check_range("--p99", p99_ms, 0, 1000 * MOST_SECONDS)
    check_range("--budget", budget, 0, MOST_SECONDS)
    (card,) = with_inputs([load_card(card)], inputs)
    check_model(card)
    target = find_device(device)
    folder = choose_folder(out, "tune")
    limits = SearchLimits(p99_ms=p99_ms, budget=budget)
    model_folder = Path(repository) / card.name
    check_installable(card, Path(repository), "float32")
    if calibration is not None and not data:
        raise ZooError("--calibration needs --data, on which INT8 is judged")
    notes = [] if p99_ms is None else [UNOFFICIAL]
    if data:
        options = DataOptions(data, labels, classes, numbering, encoding, columns, split=split)
        limited = replace(options, limit=limit)
        dataset = read_with_or_without_labels(options, card)
        notes += dataset.subset(limit or len(dataset)).notes
        if not has_labels(dataset):
            notes.append("the data has no labels, so the loss is bounded by how often top-1 differs from float32's")
        float32_plan = ValidationPlan(
            card=card,
            data=limited,
            session=SessionOptions(weights=weights, device=device),
            criteria=criteria,
        )
    else:
        dataset = None
        float32_plan = None
        why = "without --data" if card.is_classifier else "as it is not known as a classifier,"
        notes.append(f"{why} only float32 was tried: a lower precision needs the paired accuracy check")
    own_calibration = None if calibration is None else choose_calibration(card, None, calibration)

    with (
        owning(folder, "tune", card=card.name) as run_folder,
        tempfile.TemporaryDirectory(prefix="zoo-tune-") as scratch,
    ):
        loaded = source_of(card).load_weights(weights, progress=progress)
        testbed = Testbed(
            card=card,
            weights=loaded,
            device=target,
            config=read_config(model_folder) if model_folder.exists() else model_config(card, loaded),
            concurrency=concurrency,
            dataset=dataset,
            scratch=Path(scratch),
            own_calibration=own_calibration,
            progress=progress,
        )
        accuracy = AccuracyCheck(testbed, float32_plan, folder, progress)
        search = Search(testbed, accuracy, limits, Path(repository))
        winner = search.find_winner(progress)
        if winner:
            testbed.install(winner, model_folder)
            if (before := precision_in(testbed.config)) not in ("float32", winner.precision):
                notes.append(f"{model_folder} was served in {before}, and now is in {winner.precision}")

        judgement = _judge(winner, search, model_folder)
        result = Tuning(
            verdict=judgement.verdict,
            reason=judgement.reason,
            winner=winner,
            gain=search.gain,
            attempts=search.attempts,
            notes=[*notes, *dict.fromkeys(chain(*testbed.notes.values())), *accuracy.notes, *search.notes],
            repository=Path(repository),
            folder=folder,
            reading=dataset.reading if dataset else None,
            p99_limit_ms=p99_ms,
            p99_gain=search.p99_gain,
        )
        setup = TuningSetup(card=card, device=str(target), concurrency=concurrency)
        sections = {"tables": {"Trials": result.rows()}, "plot": plot_attempts(result, p99_ms)}
        run_folder.publish(result, setup=setup, sections=sections)
    return result


def _judge(winner: Candidate | None, search: Search, model_folder: Path) -> Judgement:
    if winner:
        return Judgement("pass", f"{winner} is written to {model_folder}")
    reason = "no candidate passed, so nothing was written"
    if search.undecided:
        return Judgement("inconclusive", f"{reason}; lower rates might keep --p99, and need a larger --budget")
    return Judgement("fail", reason)
