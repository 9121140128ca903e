"""`zoo tune`: the fastest serving configuration that keeps the accuracy."""

import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from checkpoints.atomic import replacing
from checkpoints.card import Card, load_card
from checkpoints.errors import ZooError
from checkpoints.loading import load_weights
from checkpoints.progress import Progress, silent
from checkpoints.weights import Weights
from serving.client import Client
from serving.devices import core_count, find_device
from serving.repository import read_config, versions, write_config
from zoo.data.dataset import Dataset, read_dataset
from zoo.data.loaders import open_loader
from zoo.deployment.candidates import Bench, Candidate, measure_load
from zoo.deployment.export import check_same_interface, export_weights, model_config
from zoo.deployment.precisions import precisions_of, write_program
from zoo.evaluation.known_answer import agreement_tolerance, noise
from zoo.evaluation.validate import validate
from zoo.evaluation.verdicts import DEFAULT_MARGIN, check_fraction
from zoo.reports.folder import choose_folder, write_run
from zoo.reports.plots import embedded
from zoo.runtime.runners import RemoteRunner, open_runner
from zoo.workloads.ratios import Ratio, interleave
from zoo.workloads.timing import timer

_CALIBRATION_SAMPLES = 32


@dataclass(frozen=True)
class Attempt:
    candidate: Candidate
    samples_per_second: float | None = None
    p50_ms: float | None = None
    p99_ms: float | None = None
    rejected: str | None = None


@dataclass(frozen=True)
class Tuning:
    verdict: str
    reason: str
    winner: Candidate | None
    gain: Ratio | None
    """The best candidate against the default, measured afresh and interleaved: the best of many trials flatters."""
    attempts: list[Attempt]
    notes: list[str]
    repository: Path
    folder: Path

    def rows(self) -> list[list[str]]:
        def figures(attempt: Attempt) -> list[str]:
            return [
                "-" if n is None else f"{n:.1f}" for n in (attempt.samples_per_second, attempt.p50_ms, attempt.p99_ms)
            ]

        return [["candidate", "samples/s", "p50 ms", "p99 ms", ""]] + [
            [str(a.candidate), *figures(a), a.rejected or "winner" * (a.candidate == self.winner)]
            for a in self.attempts
        ]


def tune(
    card: str | Path | Card,
    repository: str | Path = "models",
    *,
    data: str | Path | None = None,
    labels: str | Path | None = None,
    limit: int | None = None,
    weights: str | Path | None = None,
    device: str | None = None,
    concurrency: int = 8,
    p99_ms: float | None = None,
    budget: float = 600,
    margin: float = DEFAULT_MARGIN,
    out: str | Path | None = None,
    progress: Progress = silent,
) -> Tuning:
    """Change one setting at a time, keeping the best so far, until all are tried or `budget` seconds are spent."""
    check_fraction("--margin", margin)
    if concurrency < 1:
        raise ZooError(f"--concurrency must be at least 1, not {concurrency}")
    record, found, folder, deadline = (
        load_card(card),
        find_device(device),
        choose_folder(out, "tune"),
        time.monotonic() + budget,
    )
    model = Path(repository) / record.name
    if model.exists():
        check_same_interface(record, model)
    dataset = read_dataset(data, record.class_table, video=bool(record.recipe.frames), labels=labels) if data else None
    loaded, probe = load_weights(record, weights, progress=progress), noise(record, 0)
    with open_runner("eager", record, loaded, found) as runner:
        expected = runner(probe)
    notes = [] if data else ["without --data only float32 was tried: a lower precision needs the paired accuracy check"]
    common: dict[str, Any] = {"labels": labels, "limit": limit, "progress": progress}
    accurate: set[str] = set()

    def objection(candidate: Candidate, url: str) -> str | None:
        if candidate.precision == "float32":
            with closing(Client(url)) as client:
                gap = np.abs(RemoteRunner(client, record)(probe) - expected).max()
            return None if gap <= agreement_tolerance(expected) else f"its logits are off by {gap:.2g}"
        if data and candidate.precision not in accurate:  # the other settings do not change the arithmetic
            if not accurate:
                accurate.add("float32")
                validate(record, data, weights=weights, device=device, out=folder / "float32", resume=False, **common)
            judged: dict[str, Any] = {
                "baseline": folder / "float32",
                "margin": margin,
                "out": folder / candidate.precision,
                "resume": False,
            }
            if (result := validate(record, data, runner=url, **common | judged)).verdict != "pass":
                return f"accuracy check: {result.verdict} ({result.reason})"
            accurate.add(candidate.precision)
        return None

    with tempfile.TemporaryDirectory(prefix="zoo-tune-") as scratch:
        bench = Bench(
            record, found, read_config(model) if model.exists() else model_config(record), concurrency, Path(scratch)
        )
        default = best = Candidate("float32", 1, core_count(), min(concurrency, bench.config["max_batch_size"]), 0)
        attempts = [_attempt(bench, default, loaded, dataset, objection, p99_ms, budget)]
        for changes in _stages(precisions_of(found) if data else (), concurrency, found.is_cpu):
            for candidate in [replace(best, **change) for change in changes]:
                if time.monotonic() > deadline:
                    notes = list(dict.fromkeys([*notes, "the budget ended before the search did"]))
                elif candidate not in [attempt.candidate for attempt in attempts]:
                    progress(f"Trying: {candidate}", len(attempts), None)
                    attempts.append(_attempt(bench, candidate, loaded, dataset, objection, p99_ms, budget))
            passing = [attempt for attempt in attempts if not attempt.rejected]
            best = max(passing, key=lambda attempt: attempt.samples_per_second or 0).candidate if passing else best
        winner, gain = best if passing else None, None
        if winner and winner != default and not attempts[0].rejected:
            with bench.serving(default, "first") as (_, first), bench.serving(winner, "second") as (_, second):
                gain = interleave(timer(first), timer(second), min(20, budget / 10))
            if gain.low <= 1:
                notes.append(f"{winner} was not clearly faster when measured again, so the default stays")
                winner = default
        if winner:
            _install(bench, winner, loaded, model)
    reason = f"{winner} is written to {model}" if winner else "no candidate passed, so nothing was written"
    notes += (
        [f"the best trial against the default: {gain.ratio:.2f}x [{gain.low:.2f}, {gain.high:.2f}]"] if gain else []
    )
    result = Tuning("pass" if winner else "fail", reason, winner, gain, attempts, notes, Path(repository), folder)
    setup = {"card": record.model_dump(mode="json"), "weights": None, "device": str(found), "concurrency": concurrency}
    write_run(folder, "tune", result, setup, None, {"tables": {"Trials": result.rows()}, "plot": _plot(result, p99_ms)})
    return result


def _stages(precisions: tuple[str, ...], concurrency: int, on_cpu: bool) -> list[list[dict[str, Any]]]:
    cores, powers = core_count(), [2**n for n in range(9)]
    splits = [(n, max(1, cores // n)) for n in powers if n <= min(concurrency, cores if on_cpu else 2)] + [
        (1, max(1, cores // 2))
    ]
    return [
        [{"precision": precision} for precision in precisions],
        [{"instances": instances, "threads": threads} for instances, threads in splits],
        [{"batch_size": size} for size in powers if size <= concurrency],
        [{"queue_delay_ms": delay} for delay in (1, 10)],
    ]


def _attempt(
    bench: Bench,
    candidate: Candidate,
    weights: Weights,
    dataset: Dataset | None,
    objection: Callable[[Candidate, str], str | None],
    p99_ms: float | None,
    budget: float,
) -> Attempt:
    try:
        if not (program := bench.program(candidate.precision)).exists():
            some = dataset.subset(max(4, _CALIBRATION_SAMPLES // (bench.card.recipe.frames or 1))) if dataset else None
            files = [some.path(index) for index in range(len(some))] if some and candidate.precision == "int8" else []
            calibration = open_loader("reference", bench.card.recipe, 1, core_count())(files).inputs
            write_program(bench.card, weights, candidate.precision, calibration, program)
        with bench.serving(candidate) as (url, load):
            rate, p50, p99 = measure_load(load, min(8, budget / 60))
            slow = f"p99 is over {p99_ms:g} ms" if p99_ms is not None and p99 > p99_ms else None
            return Attempt(candidate, rate, p50, p99, objection(candidate, url) or slow)
    except ZooError as error:
        return Attempt(candidate, rejected=f"does not run here: {str(error)[:200]}")


def _install(bench: Bench, winner: Candidate, weights: Weights, model: Path) -> None:
    """The program that was measured becomes the newest version, so what is served is what was checked."""
    existed = model.exists()
    if not existed:
        export_weights(bench.card, weights, model.parent, bench.device)
    if existed or winner.precision != "float32":
        with replacing(model / str(max(versions(model), default=0) + 1)) as draft:
            shutil.copytree(bench.program(winner.precision), draft)
    write_config(model, winner.applied(bench.config, bench.card, bench.device))


def _plot(result: Tuning, p99_ms: float | None) -> str:
    figure = Figure((8, 4.5), layout="constrained")
    axes = figure.add_subplot(xlabel="p99 latency (ms)", ylabel="samples per second")
    timed = [attempt for attempt in result.attempts if attempt.samples_per_second]
    for precision in dict.fromkeys(attempt.candidate.precision for attempt in timed):
        for rejected in (False, True):
            points = [
                (a.p99_ms, a.samples_per_second)
                for a in timed
                if (a.candidate.precision, bool(a.rejected)) == (precision, rejected)
            ]
            if points:
                axes.plot(
                    *np.transpose(np.array(points)), "x" if rejected else "o", label=precision + ", rejected" * rejected
                )
    for attempt in (attempt for attempt in timed if attempt.candidate == result.winner):
        axes.plot(
            attempt.p99_ms or 0, attempt.samples_per_second or 0, "ko", markersize=14, fillstyle="none", label="winner"
        )
    if p99_ms is not None:
        axes.axvline(p99_ms, color="0.5", linestyle="--", label="p99 limit")
    axes.set(xlim=(0, None), ylim=(0, None))
    if timed:
        axes.legend(frameon=False, loc="lower left")
    return embedded(figure)
