"""`zoo check`: load, validate, benchmark, export, serve, query and report."""

import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from checkpoints.card import DEFAULT_CARD, Card, load_card
from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from checkpoints.progress import Progress, silent
from checkpoints.weights import Weights
from serving.client import Client
from serving.endpoints import Endpoints
from serving.installation import find_installation
from zoo.data.dataset import read_dataset
from zoo.data.loaders import DEFAULT_LOADER, check_loader
from zoo.data.smoke import smoke_sample
from zoo.deployment.export import export_weights
from zoo.deployment.serve import serve
from zoo.evaluation.accuracy import Accuracy, judge, summarise
from zoo.evaluation.journal import discard_journal
from zoo.evaluation.known_answer import TOLERANCE, agreement_tolerance, forbid_tf32, known_answer_error
from zoo.evaluation.scoring import score
from zoo.evaluation.verdicts import (
    DEFAULT_MARGIN,
    DEFAULT_MAX_SKIPPED,
    Judgement,
    Verdict,
    check_fraction,
    combine,
)
from zoo.reports.folder import choose_folder, write_run
from zoo.reports.sections import accuracy_sections, gallery
from zoo.runtime.cluster import Cluster
from zoo.runtime.runners import RemoteRunner, open_runner
from zoo.runtime.session import Session, open_session
from zoo.workloads.catalogue import Loading
from zoo.workloads.models import inference, training_step
from zoo.workloads.timing import Timing, measure


@dataclass(frozen=True)
class Agreement:
    name: str
    difference: float
    """The largest distance between two logits that should be equal."""
    tolerance: float
    passed: bool


@dataclass(frozen=True)
class Check:
    verdict: Verdict
    reason: str
    agreements: list[Agreement]
    accuracy: Accuracy | None
    """None without data: the smoke sample measures nothing."""
    smoke: dict[str, str]
    """What the model calls each file of the smoke sample."""
    timings: list[Timing]
    notes: list[str]
    folder: Path


def check(
    card: str | Path | Card = DEFAULT_CARD,
    data: str | Path | None = None,
    *,
    labels: str | Path | None = None,
    weights: str | Path | None = None,
    loader: str = DEFAULT_LOADER,
    device: str | None = None,
    threads: int | None = None,
    expect: float | None = None,
    margin: float = DEFAULT_MARGIN,
    out: str | Path | None = None,
    http_port: int = 0,
    grpc_port: int = 0,
    metrics_port: int = 0,
    progress: Progress = silent,
) -> Check:
    """The main job. The verdict comes from the known answer, the served answers and, where there is
    something to judge it by, the accuracy on `data`."""
    record = load_card(card)
    video = record.recipe.frames is not None
    check_fraction("--expect", expect)
    check_fraction("--margin", margin)
    if data is None and (labels is not None or expect is not None):
        raise ZooError("--labels and --expect need --data")
    # Whatever can be refused in a moment is refused before the long steps.
    dataset = None if data is None else read_dataset(data, record.class_table, video=video, labels=labels)
    folder = choose_folder(out, "check")
    check_loader("dali")
    find_installation()
    ports = Endpoints(http=http_port, grpc=grpc_port, metrics=metrics_port)
    ports.claimed()
    forbid_tf32()

    with (
        tempfile.TemporaryDirectory(prefix="zoo-check-") as scratch,
        open_session(record, weights, "inference", loader, device, threads, None, progress) as session,
    ):
        assert session.weights is not None
        agreements, notes = [], session.notes
        if answer := record.known_answer:
            error = known_answer_error(record, answer, session.runner)
            agreements.append(Agreement("known answer", error, TOLERANCE, error <= TOLERANCE))
        else:
            notes.append(f"{record.name} has no known answer, so only --data can show that its weights are right")

        samples = dataset or smoke_sample(record, Path(scratch))
        described = session.describe()
        scores = score(session, described, samples, folder, Cluster(), progress)
        assert scores is not None
        accuracy = summarise(scores.table)
        readable = [samples.path(index) for index in np.flatnonzero(scores.table.skipped == "")[:256]]
        # The smoke photos are PNG files, whose decoding says nothing about a data set of JPEGs.
        timed = readable if dataset else []
        timings = _timings(session, session.weights, timed, progress)
        batch = session.loader()(readable[: min(4, session.batch_size)]).inputs
        agreements += _served(session, session.weights, batch, Path(scratch) / "models", ports, progress)

        judgements = [_judge_agreement(agreement) for agreement in agreements]
        sections = {"gallery": gallery(scores.table, samples.root, video)}
        if dataset:
            judgements += judge(accuracy, record, dataset, expect, margin, DEFAULT_MAX_SKIPPED)
            sections |= accuracy_sections(scores.table, dataset.root, video)
        result = Check(
            **vars(combine(judgements)),
            agreements=agreements,
            accuracy=accuracy if dataset else None,
            smoke={} if dataset else dict(zip(scores.table.file, scores.table.prediction_name, strict=True)),
            timings=timings,
            notes=[*samples.notes, *notes],
            folder=folder,
        )
        write_run(folder, "check", result, described, scores.table, sections)
    discard_journal(folder)
    return result


def _judge_agreement(agreement: Agreement) -> Judgement:
    if agreement.passed:
        return Judgement("pass", f"{agreement.name} agrees")
    return Judgement("fail", f"{agreement.name} is off by {agreement.difference:.2g}, over {agreement.tolerance:.2g}")


def _timings(session: Session, weights: Weights, files: list[Path], progress: Progress) -> list[Timing]:
    card, device = session.card, session.device
    frames = card.recipe.frames or 1
    loading, training = max(2, 64 // frames), max(1, (2 if device.is_cpu else 32) // frames)
    pipeline = Loading(
        card, batch_size=loading, batches=1, threads=session.threads, device=str(device), chosen=tuple(files)
    )
    progress("Timing", 0, 3)
    with ExitStack() as stack:
        timings = [measure("DALI pipeline", pipeline.open(stack))]
    progress("Timing", 1, 3)
    timings.append(measure("inference", inference(card, session.runner, session.batch_size)))
    progress("Timing", 2, 3)
    timings.append(measure("training step", training_step(card, weights, device, training)))
    progress("Timing", 3, 3)
    return timings


def _served(
    session: Session, weights: Weights, batch: Array, repository: Path, ports: Endpoints, progress: Progress
) -> list[Agreement]:
    """Triton's answers against the checkpoint's own, from the eager model: no export lies between."""
    with open_runner("eager", session.card, weights, session.device, session.threads) as eager:
        expected = eager(batch)
    export_weights(session.card, weights, repository, session.device, ensemble=False)
    agreements, tolerance = [], agreement_tolerance(expected)
    with serve(
        repository=repository,
        http_port=ports.http,
        grpc_port=ports.grpc,
        metrics_port=ports.metrics,
        progress=progress,
    ) as server:
        for protocol, name in (("http", "Triton over HTTP"), ("grpc", "Triton over gRPC")):
            with closing(Client(server.endpoints.url(protocol), session.card.name)) as client:
                difference = float(np.abs(RemoteRunner(client, session.card)(batch) - expected).max())
            agreements.append(Agreement(name, difference, tolerance, difference <= tolerance))
    return agreements
