"""metrics.csv: a row for each step of a training run."""

from dataclasses import astuple, dataclass, fields
from pathlib import Path

import pandas as pd

from checkpoints.atomic import write_text

METRICS = "metrics.csv"


@dataclass(frozen=True)
class StepMetrics:
    """The fields are the file's columns. Each figure is over all the processes."""

    step: int
    """Counted from 1."""
    loss: float
    top1: float
    """On the step's own batch."""
    learning_rate: float
    samples_per_second: float
    data_wait: float
    """The share of the step's time that was spent waiting for its batch."""


COLUMNS = tuple(column.name for column in fields(StepMetrics))


@dataclass(frozen=True)
class Speed:
    samples_per_second: float
    data_wait: float


def start_metrics(folder: Path, step: int) -> None:
    """Keep the rows up to `step`: the later ones are about to be trained again."""
    path = folder / METRICS
    rows = []
    if step and path.exists():
        rows = path.read_text(encoding="utf-8").splitlines()[1 : step + 1]
    whole_rows = [row for row in rows if row.count(",") == len(COLUMNS) - 1]
    header = ",".join(COLUMNS)
    write_text(path, "\n".join([header, *whole_rows]) + "\n")


def append_metrics(folder: Path, metrics: StepMetrics) -> None:
    row = ",".join(f"{value:.9g}" for value in astuple(metrics))
    with (folder / METRICS).open("a", encoding="utf-8", newline="") as file:
        file.write(row + "\n")


def read_metrics(folder: Path) -> pd.DataFrame:
    return pd.read_csv(folder / METRICS)


def measure_speed(metrics: pd.DataFrame, resumed: int) -> Speed | None:
    """Over the steps after `resumed`, without the first, which warms up. None if that leaves no step."""
    timed = metrics[metrics.step > resumed + 1]
    if timed.empty:
        return None
    seconds_per_sample = 1 / timed.samples_per_second
    waited_per_sample = timed.data_wait * seconds_per_sample
    return Speed(
        samples_per_second=float(1 / seconds_per_sample.mean()),
        data_wait=float(waited_per_sample.sum() / seconds_per_sample.sum()),
    )
