"""Where candidates are tried: a scratch folder with a program for each precision, and a real Triton for each trial."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.progress import Progress, silent
from checkpoints.weights import Weights
from serving.devices import Device, core_count
from serving.programs import find_program
from serving.repository import write_config
from serving.signature import Port, bind, completed, takes_batches
from zoo.bench.requests import RequestLoad, concurrent_requests, meet_each_batch_size, rows_of
from zoo.data.dataset import Dataset
from zoo.deployment.calibration import Calibration, choose_calibration, write_calibrated
from zoo.deployment.candidates import Candidate
from zoo.deployment.installing import install
from zoo.deployment.interface import write_interface
from zoo.deployment.server import running_triton
from zoo.runtime.inputs import example_inputs

_REQUESTS_PER_CLIENT = 4


@dataclass(frozen=True)
class ServedCandidate:
    url: str
    load: RequestLoad
    """Bursts that keep it busy, warmed up."""


@dataclass(frozen=True, kw_only=True)
class Testbed:
    card: Card
    weights: Weights
    device: Device
    config: dict[str, Any]
    """The model's configuration, to which each candidate is applied."""
    concurrency: int
    dataset: Dataset | None
    """All of the data, whatever --limit says."""
    scratch: Path
    own_calibration: Calibration | None = None
    """From --calibration."""
    progress: Progress = silent
    notes: dict[str, list[str]] = field(default_factory=dict, init=False)
    """On each program that has been written, by its precision."""

    @cached_property
    def calibration(self) -> Calibration:
        return self.own_calibration or choose_calibration(self.card, self.dataset)

    @cached_property
    def request(self) -> dict[str, Array]:
        return example_inputs(self.card, self.weights)

    @property
    def request_rows(self) -> int:
        return rows_of(self.request)

    @property
    def takes_batches(self) -> bool:
        return takes_batches(self.config)

    def served_outputs(self) -> list[Port]:
        """A configuration may leave some of the program's out, and name others as another Paddle version does."""
        program = find_program(self.program("float32")).program
        return bind(completed(self.config, program), "output", program.outputs)

    def default_candidate(self) -> Candidate:
        batch_size = min(self.concurrency, self.config["max_batch_size"]) if self.takes_batches else 1
        return Candidate("float32", instances=1, threads=core_count(), batch_size=batch_size, queue_delay_ms=0)

    @contextmanager
    def serving(self, candidate: Candidate, slot: str = "trial") -> Iterator[ServedCandidate]:
        """Two candidates that are served at the same time need a `slot` each."""
        model_folder = self.scratch / slot / self.card.name
        shutil.rmtree(model_folder, ignore_errors=True)
        model_folder.mkdir(parents=True)
        write_interface(self.card, model_folder)
        (model_folder / "1").symlink_to(self.program(candidate.precision))
        write_config(model_folder, candidate.applied(self.config, self.card, self.device))
        inputs = [self.request]
        with running_triton(model_folder.parent) as server:
            url = f"{server.endpoints.url('grpc')}/{self.card.name}"
            meet_each_batch_size(url, self.request, min(self.concurrency, candidate.batch_size))
            with concurrent_requests(url, inputs, self.concurrency, _REQUESTS_PER_CLIENT * self.concurrency) as load:
                load.step()
                load.latencies.clear()
                yield ServedCandidate(url, load)

    def install(self, winner: Candidate, model_folder: Path) -> None:
        """The program that was measured becomes the newest version, so what is served is what was checked."""
        config = winner.applied(self.config, self.card, self.device)
        is_new = not model_folder.exists()
        install(self.card, self.program(winner.precision), config, model_folder.parent, ensemble=is_new)

    def program(self, precision: str) -> Path:
        """Written when it is first needed."""
        folder = self.scratch / precision
        if precision not in self.notes:
            shutil.rmtree(folder, ignore_errors=True)
            calibration = self.calibration if precision == "int8" else None
            self.notes[precision] = write_calibrated(
                self.card, self.weights, precision, calibration, folder, self.progress
            )
        return folder
