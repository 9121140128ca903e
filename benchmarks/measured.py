"""What the suite takes from the commit under measurement, wherever that commit keeps it.

`asv run` and `asv continuous` use today's suite on older commits too, and those up to 291b5a7 have no zoo.bench.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING or find_spec("zoo.bench"):
    from zoo.bench.workloads import CheckpointLoad, Exporting, Inference, Loading, Serving, TrainingEpoch, TrainingStep
    from zoo.core.agreement import forbid_tf32
    from zoo.core.modes import PIR_FLAG, start_paddle
    from zoo.runtime.known_answer import known_answer_error
else:
    from zoo.evaluation.known_answer import forbid_tf32, known_answer_error
    from zoo.runtime.modes import PIR_FLAG, start_paddle
    from zoo.workloads.catalogue import (
        CheckpointLoad,
        Exporting,
        Inference,
        Loading,
        Serving,
        TrainingEpoch,
        TrainingStep,
    )

__all__ = [
    "PIR_FLAG",
    "CheckpointLoad",
    "Exporting",
    "Inference",
    "Loading",
    "Serving",
    "TrainingEpoch",
    "TrainingStep",
    "forbid_tf32",
    "known_answer_error",
    "start_paddle",
]
