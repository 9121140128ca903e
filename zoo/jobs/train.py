"""`zoo train`: fine-tune a card on the user's classes, or train its network from scratch."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from checkpoints.card import Card, load_card
from checkpoints.errors import ZooError, some
from checkpoints.progress import Progress, silent
from serving.devices import Device, find_device, prepare_device
from zoo.core.cluster import Cluster
from zoo.core.verdicts import Verdict
from zoo.data.dataset import Dataset
from zoo.data.loaders import check_loader
from zoo.data.media import DataError
from zoo.data.options import DataOptions
from zoo.evaluation.metrics import MeasuredAccuracy
from zoo.evaluation.scoring import measure_accuracy
from zoo.reports.folder import choose_folder, write_run
from zoo.reports.plots import training_curves
from zoo.reports.setups import ModelSetup
from zoo.runtime.session import SessionOptions, open_session
from zoo.training.loop import LoopOptions, LoopResult, run_loop
from zoo.training.metrics import measure_speed, read_metrics
from zoo.training.modes import prepare_mode
from zoo.training.recipe import TrainingRecipe, read_recipe
from zoo.training.start import first_snapshot, resumed_recipe, trained_card
from zoo.training.state import CARD, STATE, State, load_state, save_model

T = TypeVar("T")


@dataclass(frozen=True)
class Training:
    verdict: Verdict
    """Measured, or a failure if the loss or the weights stopped being finite."""
    reason: str
    steps: int
    """Those of the last checkpoint."""
    resumed: int
    """The steps that an earlier run in the folder had done."""
    loss: float | None
    """Of the last step. None if there was none."""
    samples_per_second: float | None
    data_wait: float | None
    """The share of the time that was spent waiting for data. Both leave out the first step."""
    top1_before: float | None
    top1_after: float | None
    """On the held-out data, as `validate` counts it. Both are None without such data."""
    skipped: dict[str, str]
    """The training files that could not be read, with the reasons."""
    notes: list[str]
    card: Path
    """The card of the trained model."""
    folder: Path


@dataclass(frozen=True, kw_only=True)
class TrainingSetup(ModelSetup):
    mode: str
    processes: int
    training: TrainingRecipe


@dataclass(frozen=True, kw_only=True)
class _TrainingPlan:
    """`train`'s arguments, grouped."""

    origin: Card
    """The card that training starts from."""
    weights: Path | None
    recipe_keys: Mapping[str, object]
    """Only those that the user gave: a resumed run takes the others from its state."""
    data: DataOptions
    held_out: DataOptions | None
    device: str | None
    loop: LoopOptions
    resume: bool


def train(
    card: str | Path | Card,
    data: str | Path,
    out: str | Path,
    *,
    recipe: str | Path | TrainingRecipe | None = None,
    settings: Mapping[str, object] | None = None,
    labels: str | Path | None = None,
    validation: str | Path | None = None,
    weights: str | Path | None = None,
    mode: str = "eager",
    device: str | None = None,
    resume: bool = False,
    checkpoint_every: int | None = None,
    progress: Progress = silent,
) -> Training:
    """Fine-tune a card on a data set, or train its network from scratch.

    The folder `out` becomes a card that every other function takes. Under paddle.distributed.launch the processes
    share each step, the first writes the folder, and all return the result.

    Args:
        card: A built-in card's name, the path of a card, or a Card.
        data: A folder of class folders, or a list of files and their labels. Unless the labels are the card's
            classes, the model gets a new classifier.
        out: The run folder, for the weights, the card, the state to resume from, the metrics and the report.
        recipe: A TrainingRecipe, or a TOML file of its keys.
        settings: Recipe keys that override those of `recipe`. A value of None overrides nothing.
        labels: The list, where it lies apart from the folder `data`.
        validation: Held-out data, a folder or a list, on which top-1 is measured before and after. As in
            `validate`, a file that cannot be read is left out; a note names it.
        weights: A checkpoint to start from in place of the card's own.
        mode: The graph mode: "eager", "legacy" or "pir".
        device: Such as "cpu" or "gpu:0". By default a GPU if there is one.
        resume: Go on from the checkpoint in `out`, if it has one. Only the run's length may change.
        checkpoint_every: The steps between checkpoints. By default one comes every two minutes.
        progress: Hears of the download, of each step and of each held-out batch.

    Returns:
        The steps done, the last loss, the speed and the held-out top-1. The verdict is "measured", or "fail" if
        the loss or the weights stopped being finite; the folder then holds the last good checkpoint.

    Raises:
        ZooError: The card, the weights, the recipe, the data, the device or the mode cannot be used; none of the
            held-out files can be read; `out` holds a run and `resume` is False, or that run had another recipe,
            other data or another number of processes; or a checkpoint cannot be written.
    """
    plan = _TrainingPlan(
        origin=load_card(card),
        weights=Path(weights) if weights else None,
        recipe_keys=read_recipe(recipe, settings or {}),
        data=DataOptions(data, labels=labels or None),
        held_out=DataOptions(validation) if validation else None,
        device=device,
        loop=LoopOptions(folder=choose_folder(out, "train"), mode=mode, checkpoint_every=checkpoint_every),
        resume=resume,
    )
    return _run(plan, progress)


def _run(plan: _TrainingPlan, progress: Progress) -> Training:
    folder = plan.loop.folder
    if (folder / STATE).exists() and not plan.resume:
        raise ZooError(f"{folder} holds a training run: pass --resume to go on with it, or choose another --out")
    device = _start_paddle(plan)
    cluster = Cluster.from_environment()
    cluster.connect(device)

    stored = _in_first_process(cluster, lambda: load_state(folder) if (folder / STATE).exists() else None)
    chosen = TrainingRecipe.model_validate(plan.recipe_keys)
    card = stored.card if stored else trained_card(plan.origin, chosen, plan.data)
    dataset = plan.data.read(card)
    held_out = plan.held_out.read(card) if plan.held_out else None
    digest = dataset.digest()
    if stored:
        chosen = resumed_recipe(stored, plan.recipe_keys, digest, cluster.size, folder)
    recipe = _settle(chosen, plan.origin, card, dataset, device, cluster)
    if stored:
        start = replace(stored, recipe=recipe)
    else:
        snapshot = first_snapshot(plan.origin, card, recipe, plan.weights, progress)
        start = State(step=0, snapshot=snapshot, card=card, recipe=recipe, data=digest, processes=cluster.size)

    before = _in_first_process(cluster, lambda: _held_out_accuracy(start, held_out, plan.device, progress))
    outcome = run_loop(start, dataset, plan.loop, device, cluster, progress)
    after = _in_first_process(cluster, lambda: _held_out_accuracy(outcome.state, held_out, plan.device, progress))

    setup = TrainingSetup(card=card, mode=plan.loop.mode, device=str(device), processes=cluster.size, training=recipe)
    notes = [*dataset.notes, *start.snapshot.weights.notes, *_unreadable_notes(outcome, after)]
    return _in_first_process(cluster, lambda: _report(folder, setup, outcome, before, after, notes))


def _start_paddle(plan: _TrainingPlan) -> Device:
    """Paddle reads the device's variables and the graph mode as it is imported, which finding a device does."""
    check_loader("dali")
    prepare_device(plan.device)
    prepare_mode(plan.loop.mode)
    return find_device(plan.device)


def _in_first_process(cluster: Cluster, work: Callable[[], T]) -> T:
    """Do `work` once for the whole cluster. Every process gets its result, or raises: none is left waiting."""
    result = None
    error = None
    if cluster.is_first:
        try:
            result = work()
        except Exception as caught:
            error = caught
    # The others get only the message, since not every exception can be pickled.
    message = cluster.from_first(None if error is None else str(error))
    if message is not None:
        raise error or ZooError(message)
    return cluster.from_first(result)


def _settle(
    recipe: TrainingRecipe, origin: Card, card: Card, dataset: Dataset, device: Device, cluster: Cluster
) -> TrainingRecipe:
    if recipe.amp and device.is_cpu:
        raise ZooError("mixed precision needs a GPU: Paddle would quietly train in float32 on the CPU")
    return recipe.settled(
        samples=len(dataset),
        processes=cluster.size,
        frames=card.recipe.frames,
        on_cpu=device.is_cpu,
        new_head=card.classes != origin.classes,
    )


def _held_out_accuracy(
    state: State, held_out: Dataset | None, device: str | None, progress: Progress
) -> MeasuredAccuracy | None:
    """The model is written out and opened as `validate` opens a run folder, so that the two cannot disagree."""
    if held_out is None:
        return None
    with tempfile.TemporaryDirectory(prefix="zoo-train-") as folder:
        save_model(Path(folder), state)
        with open_session(load_card(Path(folder) / CARD), SessionOptions(device=device)) as session:
            try:
                return measure_accuracy(session, held_out, progress)
            except DataError as error:
                raise DataError(f"the held-out data in {held_out.root}: {error}") from None


def _unreadable_notes(outcome: LoopResult, held_out: MeasuredAccuracy | None) -> list[str]:
    notes = []
    if outcome.skipped:
        notes.append(f"unreadable, and replaced by other samples: {some(list(outcome.skipped), 3)}")
    if held_out and held_out.skipped:
        files = [skipped.file for skipped in held_out.skipped]
        notes.append(f"unreadable, and left out of the held-out top-1: {some(files)}")
    return notes


def _report(
    folder: Path,
    setup: TrainingSetup,
    outcome: LoopResult,
    before: MeasuredAccuracy | None,
    after: MeasuredAccuracy | None,
    notes: list[str],
) -> Training:
    """Make the result, and write it to the run folder."""
    metrics = read_metrics(folder)
    speed = measure_speed(metrics, outcome.resumed)
    result = Training(
        verdict="fail" if outcome.failure else "measured",
        reason=outcome.failure or f"trained for {outcome.state.step:,} steps",
        steps=outcome.state.step,
        resumed=outcome.resumed,
        loss=float(metrics.loss.iloc[-1]) if len(metrics) else None,
        samples_per_second=speed.samples_per_second if speed else None,
        data_wait=speed.data_wait if speed else None,
        top1_before=before.top1 if before else None,
        top1_after=after.top1 if after else None,
        skipped=outcome.skipped,
        notes=notes,
        card=folder / CARD,
        folder=folder,
    )
    write_run(folder, "train", result, setup=setup, sections={"curves": training_curves(metrics)})
    return result
