"""Which precision stands for an engine in a tuned row: its fastest that keeps the accuracy of our float32."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from zoo.bench.peers.engines import OpenVino, write_nncf_int8
from zoo.bench.peers.programs import ORT, EngineWorkload, OurProgram, ProgramCase, Programs, write_apart
from zoo.bench.peers.row import OURS, ScoredPrecision
from zoo.bench.peers.samples import Samples, write_prepared
from zoo.bench.peers.sides import fastest, start, start_peer
from zoo.bench.remote import RemoteWorkload
from zoo.core.timing import Workload
from zoo.runtime.workers import WorkerError

OUR_PRECISIONS = ("float32", ORT, "bfloat16", "int8")
OPENVINO_PRECISIONS = ("float32", "bfloat16", "int8")
_NO_CLASS = -1
_FEW_CLASSES = 3


@dataclass(frozen=True)
class Choice:
    case: ProgramCase
    precisions: tuple[ScoredPrecision, ...]
    notes: tuple[str, ...]


class Contest:
    """Each program is written and scored once, however many rows ask.

    Args:
        samples: Without labels, float32's answers count as right.
        points: How much top-1 a precision may lose, in hundredths.
    """

    def __init__(self, programs: Programs, batch_size: int, samples: Samples, points: int) -> None:
        self._programs = programs
        self._batch_size = batch_size
        self._samples = samples
        self._points = points
        self._float32_answers: Array | None = None

    @property
    def default(self) -> ProgramCase:
        return self._our_case("float32")

    @cached_property
    def ours(self) -> Choice:
        choice = self._choose(OURS, OUR_PRECISIONS, self._our_case, start)
        notes = [self._samples.note, *self._programs.notes, *choice.notes]
        if (classes := len(set(np.asarray(self._float32_answers).tolist()))) < _FEW_CLASSES:
            notes.append(f"float32 answers with only {classes} of its classes on these samples, so the check is weak")
        return Choice(choice.case, choice.precisions, tuple(notes))

    @cached_property
    def openvino(self) -> Choice:
        assert self._float32_answers is not None, "ours comes first, since its float32 sets the mark"
        return self._choose("OpenVINO", OPENVINO_PRECISIONS, self._openvino_case, start_peer)

    def _our_case(self, precision: str) -> ProgramCase:
        folder = self._programs.ours(precision, self._calibration if precision == "int8" else None)
        return OurProgram(self._programs.card, self._batch_size, folder, precision)

    def _openvino_case(self, precision: str) -> ProgramCase:
        file = self._programs.onnx
        if precision == "int8":
            file = self._programs.folder / "nncf.xml"
            write_apart(write_nncf_int8, self._programs.onnx, self._calibration, file)
        return OpenVino(self._programs.card, self._batch_size, file, precision)

    @cached_property
    def _calibration(self) -> Array:
        file = self._programs.folder / "calibration.npy"
        return write_prepared(self._samples.calibration, self._programs.card.recipe, file)

    @cached_property
    def _judges_file(self) -> Path:
        file = self._programs.folder / "judges.npy"
        write_prepared(self._samples.judges, self._programs.card.recipe, file)
        return file

    def _choose(
        self,
        engine: str,
        precisions: tuple[str, ...],
        case_of: Callable[[str], ProgramCase],
        start_side: Callable[[ProgramCase, ExitStack], RemoteWorkload],
    ) -> Choice:
        cases, sides, answers, notes = {}, {}, {}, []
        score = partial(_answers, self._judges_file)
        with ExitStack() as resources:
            for precision in precisions:
                try:
                    cases[precision] = case_of(precision)
                    sides[precision] = start_side(cases[precision], resources)
                    answers[precision] = sides[precision].apply(score)
                    if (engine, precision) == (OURS, "float32"):
                        self._set_the_mark(answers[precision])
                except WorkerError as error:
                    if precision == "float32":
                        raise
                    notes.append(f"{self._programs.card.name} in {precision} ({engine}) is left out: {error}")
            right = {precision: self._right(each) for precision, each in answers.items()}
            accurate = self._accurate(right)
            if not accurate:
                raise ZooError(f"{engine} loses accuracy even in float32, so it cannot be running the same model")
            chosen = fastest({precision: sides[precision] for precision in accurate})
        total = len(self._samples.judges)
        scored = (ScoredPrecision(engine, name, right[name], total, name in accurate, name == chosen) for name in right)
        return Choice(cases[chosen], tuple(scored), tuple(notes))

    def _set_the_mark(self, answers: Array) -> None:
        """Under wrong labels float32 has nothing to lose, and any precision would pass."""
        self._float32_answers = answers
        card, right, total = self._programs.card, self._right(answers), len(answers)
        if card.accuracy and right < card.accuracy.top1 / 2 * total:
            raise ZooError(
                f"{card.name} gets only {right:,} of {total:,} labelled samples right in float32, so the labels cannot "
                "judge a precision: `zoo validate --diagnose` looks for the cause"
            )

    def _right(self, answers: Array | None) -> int:
        labels = [sample.label for sample in self._samples.judges]
        return int(np.sum(answers == (self._float32_answers if None in labels else np.array(labels))))

    def _accurate(self, right: Mapping[str, int]) -> list[str]:
        mark = self._right(self._float32_answers)
        return [name for name in right if is_within(self._points, right[name], mark, len(self._samples.judges))]


def is_within(points: int, right: int, mark: int, samples: int) -> bool:
    """Whether `right` answers are at most so many points of top-1 below the `mark`."""
    return 100 * (mark - right) <= points * samples


def _answers(file: Path, workload: Workload) -> Array:
    """In the worker: the top class of each prepared sample. The last batch is filled up, since its size is fixed."""
    assert isinstance(workload, EngineWorkload)
    samples = np.load(file, mmap_mode="r")
    answers = []
    for first in range(0, len(samples), workload.items):
        logits = workload.engine(samples[np.arange(first, first + workload.items) % len(samples)])[0]
        answers.append(np.where(np.isfinite(logits).all(1), logits.argmax(1), _NO_CLASS))
    return np.asarray(np.concatenate(answers)[: len(samples)])
