"""The training loop: steps, their metrics and checkpoints, until the last step or until the run diverges."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from checkpoints.blueprint import Slot
from checkpoints.progress import Progress, Task
from checkpoints.weights import Weights
from serving.devices import Device
from zoo.core.cluster import Cluster
from zoo.core.limits import check_range
from zoo.data.dataset import Dataset
from zoo.data.feed import Feed
from zoo.models.sources import layer_source_of
from zoo.reports.folder import withdraw_result
from zoo.training.metrics import StepMetrics, append_metrics, start_metrics
from zoo.training.modes import open_step
from zoo.training.recipe import MOST_STEPS
from zoo.training.state import State, save_state
from zoo.training.step import Step

CHECKPOINT_SECONDS = 120


@dataclass(frozen=True, kw_only=True)
class LoopOptions:
    folder: Path
    mode: str = "eager"
    checkpoint_every: int | None = None
    """In steps. None for a checkpoint every CHECKPOINT_SECONDS."""
    score: Callable[[State], float] | None = None
    """Gives a state's held-out top-1. Every process calls it."""
    score_every: int | None = None
    """In steps. Each score comes with a checkpoint, and the last step has one too."""

    def __post_init__(self) -> None:
        check_range("--checkpoint-every", self.checkpoint_every, 1, MOST_STEPS)
        check_range("--val-every", self.score_every, 1, MOST_STEPS)


@dataclass(frozen=True)
class LoopResult:
    state: State
    """That of the last checkpoint."""
    resumed: int
    """The steps that were done before the loop began."""
    failure: str | None
    """Why the run stopped early, if it did."""
    skipped: dict[str, str]
    """The files that some process could not read, with the reasons."""


def run_loop(
    start: State, dataset: Dataset, options: LoopOptions, device: Device, cluster: Cluster, progress: Progress
) -> LoopResult:
    """Train from `start` to its recipe's last step. Every process calls it, and the first writes the files."""
    recipe = start.recipe
    feed = Feed(
        dataset,
        start.card.recipe,
        batch_size=recipe.batch_size or 1,
        seed=recipe.seed,
        cluster=cluster,
        min_area=recipe.min_area,
        flip=recipe.flip,
    )
    step = open_step(options.mode, start.card, start.snapshot, recipe, device, cluster)
    loop = _Loop(start, step, options, cluster)
    failure = loop.run(feed, device, progress)
    skipped: dict[str, str] = {}
    for of_process in cluster.gather(feed.skipped):
        skipped.update(of_process)
    return LoopResult(state=loop.saved, resumed=start.step, failure=failure, skipped=skipped)


class _Loop:
    def __init__(self, start: State, step: Step, options: LoopOptions, cluster: Cluster) -> None:
        self._step = step
        self._options = options
        self._cluster = cluster
        self._recipe = start.recipe
        self._save(start)
        if cluster.is_first:
            start_metrics(options.folder, start.step)

    def run(self, feed: Feed, device: Device, progress: Progress) -> str | None:
        """Take the remaining steps. Returns why it stopped early, if it did."""
        total = self._recipe.steps or 0
        numbers = range(self.saved.step, total)
        batches = feed.batches(numbers, self._cluster.threads, device)
        began = time.perf_counter()
        for number, (inputs, labels) in zip(numbers, batches, strict=True):
            waited = time.perf_counter() - began
            loss, logits = self._step(number, inputs, labels)
            seconds = time.perf_counter() - began
            top1 = (logits.argmax(1) == labels).mean()
            done = number + 1

            # One exchange serves all five. Clocks differ, so a checkpoint is due if it is in any process.
            own = np.array([loss, top1, waited, seconds, self._is_checkpoint_due(done)])
            loss, top1, waited, seconds, due = self._cluster.mean([own])[0].tolist()
            metrics = StepMetrics(
                step=done,
                loss=loss,
                top1=top1,
                learning_rate=self._recipe.rate(number),
                samples_per_second=len(labels) * self._cluster.size / seconds,
                data_wait=waited / seconds,
            )
            if self._cluster.is_first:
                append_metrics(self._options.folder, metrics)
            progress(_progress_task(metrics), done, total)

            if not math.isfinite(loss):
                return self._with_advice(f"the loss was {loss} at step {done}")
            score_is_due = done == total or done % (self._options.score_every or total) == 0
            if due or score_is_due:
                snapshot = self._step.snapshot()
                slots = layer_source_of(self.saved.card).blueprint.holding(snapshot.weights.tensors).slots
                self._share_statistics(snapshot.weights, slots)
                if not _are_finite(snapshot.weights, slots):
                    return self._with_advice(f"the weights were not finite after step {done}")
                state = replace(self.saved, step=done, snapshot=snapshot)
                if self._options.score and score_is_due:
                    state = state.scored(self._options.score(state))
                self._save(state)
                if self._cluster.is_first:
                    withdraw_result(self._options.folder)  # that of a shorter run, which this one lengthens
            began = time.perf_counter()
        return None

    def _is_checkpoint_due(self, done: int) -> bool:
        if self._options.checkpoint_every:
            return done % self._options.checkpoint_every == 0
        return time.perf_counter() > self._saved_at + CHECKPOINT_SECONDS

    def _share_statistics(self, weights: Weights, slots: Mapping[str, Slot]) -> None:
        """Each process has batch norm statistics of its own, so the weights get their mean."""
        tensors = weights.tensors
        statistics = [name for name, slot in slots.items() if slot.is_statistic]
        means = self._cluster.mean([tensors[name] for name in statistics])
        tensors.update(zip(statistics, means, strict=True))

    def _save(self, state: State) -> None:
        if self._cluster.is_first:
            save_state(self._options.folder, state)
        self.saved = state
        """The state of the last checkpoint."""
        self._saved_at = time.perf_counter()

    def _with_advice(self, fault: str) -> str:
        advice = "try a lower learning rate or gradient clipping"
        return f"{fault}; the checkpoint of step {self.saved.step} is intact; {advice}"


def _progress_task(metrics: StepMetrics) -> Task:
    speed = f"{metrics.samples_per_second:.1f} samples/s, {metrics.data_wait:.0%} waiting for data"
    return Task("Training", f"loss {metrics.loss:.3f}, {speed}")


def _are_finite(weights: Weights, slots: Mapping[str, Slot]) -> bool:
    """Apart from buffers, which training leaves alone: a mask may hold infinities."""
    changing = [tensor for name, tensor in weights.tensors.items() if slots[name].role != "buffer"]
    return all(np.isfinite(tensor.astype(np.float32, copy=False)).all() for tensor in changing)
