"""Whether a candidate still gives the right answers."""

from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.errors import some
from checkpoints.progress import Progress
from checkpoints.weights import Weights
from serving.client import Client
from serving.devices import Device
from serving.scores import Scores
from serving.tf32 import tf32_off
from zoo.core.agreement import agreement
from zoo.core.verdicts import Judgement
from zoo.data.dataset import Dataset
from zoo.data.unlabelled import has_labels
from zoo.deployment.candidates import Candidate
from zoo.evaluation.disagreement import Answers, against_float32, answers_of
from zoo.jobs.tune.testbed import Testbed
from zoo.jobs.validate import ValidationPlan, run_validation
from zoo.runtime.comparing import call_with_tf32_off
from zoo.runtime.engines import explaining_failures, reference_engine
from zoo.runtime.session import SessionOptions, open_session


class AccuracyCheck:
    """Float32 must give the reference engine's outputs. A lower precision must keep float32's accuracy on the data.

    `float32_plan` validates the model in this process, and is None without data. Each precision's validation gets
    a run folder under `folder`. Data without labels has no validation, and judges by how often top-1 changes.
    """

    def __init__(self, testbed: Testbed, float32_plan: ValidationPlan | None, folder: Path, progress: Progress) -> None:
        self._testbed = testbed
        self._card = testbed.card
        self._float32_plan = float32_plan
        self._folder = folder
        self._progress = progress
        self._baseline: Path | None = None
        self._float32_answers: Answers | None = None
        self.notes: list[str] = []
        self._accurate_precisions: set[str] = set()
        self._request = testbed.request
        device = testbed.device
        outputs = call_with_tf32_off(device, _reference_outputs, self._card, testbed.weights, device, self._request)
        if self._card.is_classifier:  # its layers give the logits alone
            outputs = Scores(0, "logits").both(outputs)
        self._expected = {port.name: outputs[port.place] for port in testbed.served_outputs()}

    def prepare(self, precision: str) -> None:
        """Refuse a precision that the data cannot judge, before its program is written."""
        if precision == "int8" and "int8" not in self._accurate_precisions:
            self.notes += self._samples_for_int8.notes[len(self._samples.notes) :]

    def objection(self, candidate: Candidate, url: str) -> str | None:
        """What is wrong with the candidate that is served at `url`, if anything."""
        if candidate.precision == "float32":
            return self._check_float32(candidate, url)
        if candidate.precision in self._accurate_precisions:  # the other settings do not change the arithmetic
            return None
        return self._check_accuracy(candidate.precision, url)

    def _check_float32(self, candidate: Candidate, url: str) -> str | None:
        if not self._testbed.device.has_tf32:
            return self._check_outputs(url)
        # The server at `url` is the one that is timed, and has TF32 as the user does.
        with tf32_off(), self._testbed.serving(candidate, "tf32-off") as exact:
            return self._check_outputs(exact.url)

    def _check_outputs(self, url: str) -> str | None:
        with closing(Client(url)) as client:
            served = client.infer(self._request)
        for name, expected in self._expected.items():
            compared = agreement(name, served[name].ravel(), expected.ravel())  # Triton gives a scalar a dimension
            if not compared.passed:
                return f"its output {name} is off by {compared.difference:.2g}"
        return None

    def _check_accuracy(self, precision: str, url: str) -> str | None:
        assert self._float32_plan is not None
        assert self._testbed.dataset is not None
        check = self._by_labels if has_labels(self._testbed.dataset) else self._by_disagreement
        judgement = check(self._float32_plan, precision, url)
        if judgement.verdict != "pass":
            return f"accuracy check: {judgement.verdict} ({judgement.reason})"
        self._accurate_precisions.add(precision)
        self.notes.append(f"{precision} passed the accuracy check: {judgement.reason}")
        return None

    def _by_labels(self, float32_plan: ValidationPlan, precision: str, url: str) -> Judgement:
        if self._baseline is None:
            baseline_plan = replace(float32_plan, out=self._folder / "float32")
            self._baseline = run_validation(baseline_plan, self._progress).folder
        served_plan = replace(
            float32_plan,
            session=self._through(url),
            baseline=self._baseline,
            out=self._folder / precision,
            calibration=self._testbed.calibration if precision == "int8" else None,
        )
        validation = run_validation(served_plan, self._progress)
        return Judgement(validation.verdict, validation.reason)

    def _by_disagreement(self, float32_plan: ValidationPlan, precision: str, url: str) -> Judgement:
        if self._float32_answers is None:
            self._float32_answers = self._answers(float32_plan.session, self._samples)
            if unreadable := self._float32_answers.unreadable:
                self.notes.append(f"{len(unreadable):,} unreadable files were left out: {some(unreadable, 3)}")
        samples = self._samples_for_int8 if precision == "int8" else self._samples
        served = self._answers(self._through(url), samples)
        return against_float32(self._float32_answers, served, float32_plan.criteria.margin)

    def _through(self, url: str) -> SessionOptions:
        """With float32's decoder, so that only the precision differs."""
        device = self._testbed.device
        return SessionOptions(runner=url, device=str(device) if device.is_cuda else None)

    def _answers(self, options: SessionOptions, samples: Dataset) -> Answers:
        with open_session(self._card, options, self._progress, len(samples)) as session:
            return answers_of(session, samples, self._progress)

    @cached_property
    def _samples(self) -> Dataset:
        assert self._float32_plan is not None
        assert self._testbed.dataset is not None
        return self._testbed.dataset.subset(self._float32_plan.data.limit or len(self._testbed.dataset))

    @cached_property
    def _samples_for_int8(self) -> Dataset:
        return self._testbed.calibration.held_out_of(self._samples)


def _reference_outputs(card: Card, weights: Weights, device: Device, request: dict[str, Array]) -> list[Array]:
    reference = reference_engine(card, weights, device)
    with explaining_failures(card):
        return reference(*request.values())
