"""Where candidates are tried: a scratch folder with a program for each precision, and a real Triton for each trial."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from checkpoints.atomic import replacing
from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.weights import Weights
from serving.devices import Device, core_count
from serving.programs import find_program, read_back
from serving.repository import write_config
from serving.signature import Port, bind, completed, takes_batches
from zoo.bench.requests import RequestLoad, concurrent_requests, meet_each_batch_size, rows_of
from zoo.data.dataset import Dataset
from zoo.data.loaders import open_loader
from zoo.deployment.candidates import Candidate
from zoo.deployment.interface import check_same_tensors, write_interface
from zoo.deployment.precisions import write_program
from zoo.deployment.repository import export_weights, next_version
from zoo.deployment.server import running_triton
from zoo.runtime.inputs import example_inputs

_CALIBRATION_PICTURES = 32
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
    """For INT8's calibration."""
    scratch: Path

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
        program = find_program(self._program("float32")).program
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
        (model_folder / "1").symlink_to(self._program(candidate.precision))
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
        existed = model_folder.exists()
        if not existed:
            export_weights(self.card, self.weights, model_folder.parent, self.device)
        if existed or winner.precision != "float32":
            with replacing(model_folder / str(next_version(model_folder))) as draft:
                shutil.copytree(self._program(winner.precision), draft)
                read_back(draft)
                if not self.card.is_classifier:
                    check_same_tensors(draft, model_folder)
        write_config(model_folder, winner.applied(self.config, self.card, self.device))

    def _program(self, precision: str) -> Path:
        """Written when it is first needed."""
        folder = self.scratch / precision
        if not folder.exists():
            calibration = self._calibration_samples() if precision == "int8" else None
            write_program(self.card, self.weights, precision, calibration, folder)
        return folder

    def _calibration_samples(self) -> Array:
        assert self.dataset is not None
        chosen = self.dataset.subset(max(4, self.card.recipe.samples_in(_CALIBRATION_PICTURES)))
        loader = open_loader("reference", self.card.recipe, 1, core_count())
        return loader(chosen.media(range(len(chosen)))).inputs
