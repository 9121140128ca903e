"""One sample of a batch: what is asked of it, how far it has come, and what came of it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from checkpoints.atomic import write_text
from zoo.porting.scores import Outcome, Status
from zoo.porting.sources import PortSource

PADDLE_SAMPLES = "torch_to_paddle_samples"


@dataclass(frozen=True)
class SamplePlan:
    """Which source to run through which backend, and where its files go."""

    source: PortSource
    backend: str
    device: str
    level: int
    """The tolerance level t at which it passes."""
    out: Path
    """The run folder of the whole batch."""
    onednn: bool = True
    """False once oneDNN has crashed on this sample's export."""

    @property
    def folder(self) -> Path:
        return self.out / "samples" / self.source.slug

    @property
    def triton_model(self) -> Path:
        return self.out / "models" / self.source.slug

    @property
    def graphnet_folder(self) -> Path:
        """For a sample of GraphNet's, where its Paddle form goes."""
        return self.out / PADDLE_SAMPLES / self.source.name

    @property
    def stage_file(self) -> Path:
        return self.folder / "stage"


@dataclass(frozen=True)
class SampleResult(Outcome):
    name: str = ""
    detail: str = ""
    """Why it failed, or why its export runs without oneDNN."""
    converted: bool = False
    """Whether the backend made something to run, right or wrong."""
    dynamic_batch: bool | None = None
    """Whether the batch size stayed open. None if the sample failed before it was judged."""
    reference_deviation: float | None = None
    """The largest standard deviation among the reference's floating-point outputs."""
    source: str = ""
    """A GraphNet sample's library, such as "timm". For any other, "hub", "factory", "program" or "card"."""
    causes: tuple[str, ...] = ()
    """Why it failed, in words that all samples share which fail alike."""
    rescaled: str = ""
    """Why its drawn weights were rescaled, for both frameworks. Empty if they were not."""
    specialised: int = 0
    """How many values that the model reads from its tensors were replaced by the example's."""
    why_fixed: str = ""
    """Why an example of several rows has fixed the batch size. Empty if it has not."""


@dataclass(frozen=True)
class Stage:
    """How far a sample has come. It is kept in a file, so that it outlives a crash of the sample's process."""

    failure: Status
    """The status that an exception, a crash or a hang at this point is counted as."""
    export_ran: bool = False
    """Whether the sample's export has given outputs, right or wrong, and so can be served."""
    onednn: bool = True
    """False if the export has to run without oneDNN."""
    is_trying_onednn: bool = False
    """Whether a crash now may be oneDNN's."""
    rescaled: str = ""
    """As in the result, which an exception would lose."""
    imported: Sequence[str] = ()
    """The files of the user's own modules that a factory has imported."""


def write_stage(plan: SamplePlan, stage: Stage) -> None:
    write_text(plan.stage_file, json.dumps(asdict(stage)))


def read_stage(plan: SamplePlan) -> Stage:
    return Stage(**json.loads(plan.stage_file.read_bytes()))
