"""`zoo train`: fine-tune a card on the user's classes, or train its network from scratch."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from checkpoints.card import Card, load_card
from checkpoints.errors import ZooError, some
from checkpoints.progress import Progress, silent
from serving.devices import Device, find_device, prepare_device
from zoo.data.dataset import Dataset
from zoo.data.feed import Feed
from zoo.data.loaders import check_loader, in_batches, open_loader
from zoo.reports.folder import choose_folder, write_run
from zoo.reports.plots import training_curves
from zoo.runtime.cluster import Cluster
from zoo.runtime.runners import open_runner
from zoo.training.modes import open_step, prepare_mode
from zoo.training.recipe import TrainingRecipe, read_recipe
from zoo.training.start import first_snapshot, read_for, resumed_recipe, trained_card
from zoo.training.state import CARD, METRICS, STATE, State, append_metrics, load_state, save_state, start_metrics
from zoo.training.step import Step

CHECKPOINT_SECONDS = 120


@dataclass(frozen=True)
class Training:
    verdict: str
    """"measured", or "fail" if the loss or the weights stopped being finite."""
    reason: str
    steps: int
    """Those of the last checkpoint."""
    resumed: int
    loss: float | None
    samples_per_second: float | None
    data_wait: float | None
    """The share of the time that was spent waiting for data. Both leave out the first step."""
    top1_before: float | None
    top1_after: float | None
    skipped: dict[str, str]
    notes: list[str]
    card: Path
    folder: Path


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
    """`settings` overrides keys of `recipe`. Checkpoints come every two minutes, or every `checkpoint_every` steps.

    Under paddle.distributed.launch the first process writes the folder, and all return the result.
    """
    origin, given, folder = load_card(card), read_recipe(recipe, settings or {}), choose_folder(out, "train")
    if checkpoint_every is not None and checkpoint_every < 1:
        raise ZooError(f"--checkpoint-every must be at least 1, not {checkpoint_every}")
    if (folder / STATE).exists() and not resume:
        raise ZooError(f"{folder} holds a training run: pass --resume to go on with it, or choose another --out")
    check_loader("dali")
    prepare_device(device)
    prepare_mode(mode)
    found, cluster = find_device(device), Cluster.from_environment()
    cluster.connect(found)
    stored = cluster.gather(load_state(folder) if cluster.rank == 0 and (folder / STATE).exists() else None)[0]
    chosen, listed = TrainingRecipe.model_validate(given), Path(labels) if labels else None
    record = stored.card if stored else trained_card(origin, chosen, Path(data), listed)
    dataset, held_out = (
        read_for(record, Path(data), listed),
        read_for(record, Path(validation), None) if validation else None,
    )
    digest = dataset.digest()
    if stored:
        chosen = resumed_recipe(stored, given, digest, cluster.size, folder)
    if chosen.amp and found.is_cpu:
        raise ZooError("mixed precision needs a GPU: Paddle would quietly train in float32 on the CPU")
    chosen = chosen.settled(
        len(dataset), cluster.size, record.recipe.frames, found.is_cpu, record.classes != origin.classes
    )
    start = (
        stored.snapshot
        if stored
        else first_snapshot(origin, record, chosen, Path(weights) if weights else None, progress)
    )
    state = State(stored.step if stored else 0, start, record, chosen, digest, cluster.size)
    before = _top1(state, held_out, found, progress) if held_out and cluster.rank == 0 else None
    feed = Feed(dataset, record.recipe, chosen.batch_size or 1, chosen.seed, cluster, chosen.min_area, chosen.flip)
    step = open_step(mode, record, start, chosen, found, cluster)
    last, failure = _loop(state, step, feed, found, folder, checkpoint_every, progress)
    skipped = {file: reason for part in cluster.gather(feed.skipped) for file, reason in part.items()}
    result = None
    if cluster.rank == 0:
        metrics = pd.read_csv(folder / METRICS)
        timed, notes = metrics[metrics.step > state.step + 1], [*dataset.notes, *start.weights.notes]
        seconds = 1 / timed.samples_per_second
        result = Training(
            "fail" if failure else "measured",
            failure or f"trained for {last.step:,} steps",
            last.step,
            state.step,
            float(metrics.loss.iloc[-1]) if len(metrics) else None,
            float(1 / seconds.mean()) if len(timed) else None,
            float((timed.data_wait * seconds).sum() / seconds.sum()) if len(timed) else None,
            before,
            _top1(last, held_out, found, progress) if held_out else None,
            skipped,
            notes + ([f"unreadable, and replaced by other samples: {some(list(skipped), 3)}"] if skipped else []),
            folder / CARD,
            folder,
        )
        setup = {
            "card": record.model_dump(mode="json"),
            "weights": None,
            "mode": mode,
            "device": str(found),
            "processes": cluster.size,
        }
        write_run(
            folder,
            "train",
            result,
            setup | {"training": chosen.model_dump()},
            None,
            {"curves": training_curves(metrics)},
        )
    result = cluster.gather(result)[0]
    assert result is not None
    return result


def _loop(
    state: State, step: Step, feed: Feed, device: Device, folder: Path, every: int | None, progress: Progress
) -> tuple[State, str | None]:
    """The last good state, and why the run stopped early, if it did."""
    cluster, recipe, total = feed.cluster, state.recipe, state.recipe.steps or 0
    if cluster.rank == 0:
        save_state(folder, state)
        start_metrics(folder, state.step)
    steps = range(state.step, total)
    saved = ended = time.perf_counter()
    for number, (inputs, labels) in zip(steps, feed.batches(steps, cluster.threads, device), strict=True):
        fed = time.perf_counter()
        loss, logits = step(number, inputs, labels)
        now = time.perf_counter()
        due = (number + 1) % every == 0 if every else now > saved + CHECKPOINT_SECONDS
        own = np.array([loss, (logits.argmax(1) == labels).mean(), fed - ended, now - ended, due])
        loss, top1, waited, seconds, due = cluster.mean([own])[0]
        rate = len(labels) * cluster.size / seconds
        if cluster.rank == 0:
            row = {"step": number + 1, "loss": loss, "top1": top1, "learning_rate": recipe.rate(number)}
            append_metrics(folder, row | {"samples_per_second": rate, "data_wait": waited / seconds})
        progress(
            f"Training: loss {loss:.3f}, {rate:.1f} samples/s, {waited / seconds:.0%} waiting for data",
            number + 1,
            total,
        )
        kept = f"the checkpoint of step {state.step} is intact; try a lower learning rate or gradient clipping"
        if not np.isfinite(loss):
            return state, f"the loss was {loss} at step {number + 1}; {kept}"
        if due or number + 1 == total:
            snapshot = step.snapshot()
            tensors = snapshot.weights.tensors
            moving = [name for name in tensors if name.endswith(("_mean", "_variance"))]  # each process has its own
            tensors.update(zip(moving, cluster.mean([tensors[name] for name in moving]), strict=True))
            if not all(np.isfinite(tensor.astype(np.float32, copy=False)).all() for tensor in tensors.values()):
                return state, f"the weights were not finite after step {number + 1}; {kept}"
            state = replace(state, step=number + 1, snapshot=snapshot)
            if cluster.rank == 0:
                save_state(folder, state)
            saved = time.perf_counter()
        ended = time.perf_counter()
    return state, None


def _top1(state: State, dataset: Dataset, device: Device, progress: Progress) -> float:
    """A file that cannot be read counts as wrong."""
    size, right = state.recipe.batch_size or 1, 0
    loader = open_loader("dali", state.card.recipe, size, Cluster().threads, device)
    with open_runner("inference", state.card, state.snapshot.weights, device) as runner:
        for rows, loaded in in_batches(lambda rows: loader(list(map(dataset.path, rows))), range(len(dataset)), size):
            if read := [row for place, row in enumerate(rows) if place not in loaded.failures]:
                right += int((runner(loaded.inputs).argmax(1) == dataset.labels[read]).sum())
            progress("Validating", rows[-1] + 1, len(dataset))
    return right / len(dataset)
