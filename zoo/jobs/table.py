"""`zoo table`: finished runs side by side."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from checkpoints.card import Card
from checkpoints.errors import ZooError
from zoo.core.verdicts import Interval
from zoo.evaluation.metrics import summarise
from zoo.reports.runs import Run, read_run


@dataclass(frozen=True, kw_only=True)
class TableRow:
    model: str
    top1: float
    top1_interval: Interval
    top5: float | None
    top5_interval: Interval | None
    """Both are None for five classes or fewer."""
    parameters: int | None
    """Without batch norm's statistics, except for an export. None where a server's model cannot be counted."""
    input_size: int | tuple[int, int]
    """In pixels: the side of a square, or else the width and the height."""
    frames: int | None
    samples_per_second: float | None
    """From files to logits, as that one run went."""
    samples: int
    folder: Path
    precision: str | None = None
    """Only one below float32, in a run of `validate --precision`."""


@dataclass(frozen=True)
class RunTable:
    runs: list[TableRow]
    """The best top-1 first."""
    notes: list[str]
    """Why some figures cannot be compared."""

    def rows(self) -> list[list[str]]:
        """As a table of text, under its headings."""
        rows = [["model", "top-1 [95%]", "top-5 [95%]", "parameters", "input size", "samples/s", "samples", "run"]]
        for run in self.runs:
            rows.append(
                [
                    f"{run.model} in {run.precision}" if run.precision else run.model,
                    _percent(run.top1, run.top1_interval),
                    _percent(run.top5, run.top5_interval),
                    f"{run.parameters / 1e6:.2f} M" if run.parameters else "-",
                    (f"{run.frames} x " if run.frames else "") + _size_text(run.input_size),
                    f"{run.samples_per_second:.1f}" if run.samples_per_second else "-",
                    f"{run.samples:,}",
                    str(run.folder),
                ]
            )
        return rows

    def figures(self) -> list[dict[str, object]]:
        """A number in each cell, for a spreadsheet. As in timm's tables: percents, and millions of parameters."""
        has_lower = any(run.precision for run in self.runs)
        return [
            {
                "model": run.model,
                **_percent_cells("top1", run.top1, run.top1_interval),
                **_percent_cells("top5", run.top5, run.top5_interval),
                "param_count": run.parameters and round(run.parameters / 1e6, 3),
                "img_size": _size_text(run.input_size),
                "frames": run.frames or 1,
                "samples_per_second": run.samples_per_second and round(run.samples_per_second, 2),
                "samples": run.samples,
                "run": str(run.folder),
                **({"precision": run.precision or "float32"} if has_lower else {}),
            }
            for run in self.runs
        ]


def table(runs: Sequence[str | Path] | str | Path) -> RunTable:
    """Put finished runs of `validate` or `check` side by side.

    Args:
        runs: Their folders.

    Returns:
        For each its model, top-1 and top-5 with their intervals, parameters, input size and speed, and notes where
        the runs had other data or other hardware.

    Raises:
        ZooError: A folder holds no finished run with an accuracy.
    """
    read = [read_run(folder) for folder in ([runs] if isinstance(runs, str | Path) else runs)]
    if not read:
        raise ZooError("name at least one run folder")
    notes = []
    if len(set(map(_data_digest, read))) > 1:
        notes.append("the runs are on different data, so their accuracies cannot be compared")
        if any(run.setup.calibration for run in read):
            notes[-1] += "; where only samples held out to calibrate INT8 differ, `zoo compare` pairs the rest"
    if len({(run.processor, run.setup.device, run.setup.threads, run.setup.processes) for run in read}) > 1:
        notes.append("the runs differ in hardware, threads or processes, so their speeds cannot be compared")
    return RunTable(sorted(map(_row, read), key=lambda row: -row.top1), notes)


def _row(run: Run) -> TableRow:
    if run.is_smoke_sample:
        raise ZooError(f"{run.folder} holds a check without --data, which has no accuracy")
    card = run.setup.card
    accuracy = summarise(run.table, len(card.class_table))
    width, height = card.recipe.size
    return TableRow(
        model=card.name,
        top1=accuracy.top1,
        top1_interval=accuracy.top1_interval,
        top5=accuracy.top5,
        top5_interval=accuracy.top5_interval,
        parameters=run.setup.parameters or _parameters(card),
        input_size=width if width == height else (width, height),
        frames=card.recipe.frames,
        samples_per_second=run.samples_per_second,
        samples=accuracy.samples,
        folder=run.folder,
        precision=run.setup.lower_precision,
    )


def _parameters(card: Card) -> int | None:
    """For a run that did not record them."""
    if card.network.built_in is None:
        return None
    return card.topology.parameter_count


def _size_text(size: int | tuple[int, int]) -> str:
    return str(size) if isinstance(size, int) else f"{size[0]}x{size[1]}"


def _data_digest(run: Run) -> str:
    """By each file's content and the name of its class, since two models may order their classes differently."""
    samples = sorted(run.table.fingerprint + " " + run.table.label_name)
    return hashlib.sha256("\n".join(samples).encode(errors="replace")).hexdigest()


def _percent(share: float | None, interval: Interval | None) -> str:
    if share is None or interval is None:
        return "-"
    return f"{100 * share:.2f} [{100 * interval[0]:.2f}, {100 * interval[1]:.2f}]"


def _percent_cells(name: str, share: float | None, interval: Interval | None) -> dict[str, float | None]:
    shares = (share, *(interval or (None, None)))
    names = (name, f"{name}_low", f"{name}_high")
    return {key: None if value is None else round(100 * value, 3) for key, value in zip(names, shares, strict=True)}
