"""How far a program's outputs in INT8 lie from those in float32, by running it as it would be served."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from serving.forks import in_a_fork
from serving.options import Options
from serving.predictor import Predictor
from serving.programs import find_program

Outputs = list[Array]
"""Those of one batch."""
_MAKES_LABELS = re.compile(r"arg_?(max|min|sort)|top_?k|(greater|less)_(than|equal)")
"""The operators that pick a class, or hold a score to a threshold."""


class Yardstick:
    """Plain Paddle's float32 outputs on some batches.

    Of a classifier only the logits count, less each row's mean, which changes no answer.
    """

    def __init__(self, export: Path, batches: Sequence[Array], is_classifier: bool) -> None:
        self._batches = batches
        self._is_classifier = is_classifier
        self._has_labels = any(map(_MAKES_LABELS.search, find_program(export, pir=False).program.operators))
        self._expected = self._run(export, Options(onednn=False), len(batches))
        if not all(np.isfinite(output).all() for output in _by_output(self._expected)):
            raise ZooError("INT8 cannot be calibrated: on these samples the model's float32 outputs are not finite")

    def error(self, export: Path, share: float = 1) -> float:
        """On that share of the batches. It is infinite for a program on which oneDNN fails or crashes."""
        count = math.ceil(share * len(self._batches))
        try:
            outputs = in_a_fork(lambda: self._run(export, Options(precision="int8"), count))
        except Exception:  # Paddle maps its C++ errors to many built-in types
            return math.inf
        return relative_error(outputs, self._expected[:count], self._has_labels)

    def _run(self, export: Path, options: Options, count: int) -> list[Outputs]:
        predictor = Predictor(export, options=options)
        outputs = [predictor([batch]) for batch in self._batches[:count]]
        if self._is_classifier:
            return [[logits - logits.mean(axis=1, keepdims=True)] for logits, *_ in outputs]
        return outputs


def relative_error(outputs: Sequence[Outputs], expected: Sequence[Outputs], has_labels: bool = False) -> float:
    """That of the output where it is largest. With `has_labels` whole numbers are labels, and else quantities."""
    pairs = zip(_by_output(outputs), _by_output(expected), strict=True)
    return max((_error_of_output(ours, theirs, has_labels) for ours, theirs in pairs), default=0)


def _error_of_output(ours: Array, theirs: Array, has_labels: bool) -> float:
    if ours.shape != theirs.shape or not np.isfinite(ours).all():
        return math.inf
    if np.array_equal(ours, theirs):
        return 0
    if has_labels and theirs.dtype.kind in "iub":
        return _error_of_labels(ours, theirs)
    return _error_of_quantities(ours.astype(np.float64), theirs.astype(np.float64))


def _error_of_quantities(ours: Array, theirs: Array) -> float:
    """The root mean square of the differences over the standard deviation."""
    spread = theirs.std() or np.abs(theirs).max() or 1
    return float(np.sqrt(np.mean((ours - theirs) ** 2)) / spread)


def _error_of_labels(ours: Array, theirs: Array) -> float:
    """How many differ, over how many are not the commonest. So a large background does not hide what is lost."""
    _, counts = np.unique(theirs, return_counts=True)
    return float(np.count_nonzero(ours != theirs) / max(1, theirs.size - counts.max()))


def _by_output(batches: Sequence[Outputs]) -> list[Array]:
    return [np.concatenate(parts, axis=None) for parts in zip(*batches, strict=True)]
