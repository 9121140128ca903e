"""A run's set-up: what result.json records, under "setup", of the model and of how a job ran it."""

from dataclasses import dataclass
from pathlib import Path

from checkpoints.card import Card


@dataclass(frozen=True)
class WeightsFile:
    path: Path
    sha256: str
    scheme: str


@dataclass(frozen=True, kw_only=True)
class Setup:
    """Of a job that has a device and no one model. Other jobs add their own fields."""

    device: str

    @property
    def run_format(self) -> int:
        """The oldest format of result.json that holds this, so that an older release opens all that it understands."""
        return 1


@dataclass(frozen=True, kw_only=True)
class ModelSetup(Setup):
    card: Card
    weights: WeightsFile | None = None
    """None behind a server, and for a job whose result is not compared with others."""


@dataclass(frozen=True, kw_only=True)
class EvaluationSetup(ModelSetup):
    """Of `validate` and `check`, whose runs are read back as baselines."""

    paddle: str | None
    """None behind a server."""
    runner: str
    loader: str
    threads: int
    batch_size: int
    processes: int = 1
    served_version: str | None = None
    """The version of a server's model that gave all the answers."""
    parameters: int | None = None
    """How many the model has. None behind a server, and in a run of release 0.1."""
    tf32: bool | None = None
    """Whether TF32 was allowed. False on a device that has none; None behind a server, and in an older run."""
    precision: str | None = None
    """None behind a server, and in an older run, which was in float32."""
    calibration: tuple[str, ...] = ()
    """The fingerprints of the samples that INT8 was calibrated on. None of them was scored."""

    @property
    def lower_precision(self) -> str | None:
        return None if self.precision == "float32" else self.precision

    @property
    def run_format(self) -> int:
        return 2 if self.lower_precision or self.calibration else 1


def tf32_difference(baseline: EvaluationSetup, ours: EvaluationSetup) -> str | None:
    """What to tell the user, if one run is known to have allowed TF32 and the other not."""
    if baseline.tf32 is None or ours.tf32 is None or baseline.tf32 == ours.tf32:
        return None
    which = "the baseline" if baseline.tf32 else "this run"
    return f"only {which} allowed TF32, which alone moves logits: repeat it with NVIDIA_TF32_OVERRIDE=0"
