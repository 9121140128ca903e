"""`zoo bench report`: Paddle versions side by side, as ratios with intervals."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from checkpoints.atomic import replacing, write_text
from checkpoints.errors import ZooError
from zoo.benchmarking.results import read_results
from zoo.benchmarking.run import DEFAULT_FOLDER, asv
from zoo.evaluation.known_answer import TOLERANCE
from zoo.evaluation.verdicts import check_fraction
from zoo.reports.folder import write_run, write_table
from zoo.reports.plots import embedded, png

LEAST_SAMPLES = 3


@dataclass(frozen=True)
class Cell:
    name: str
    paddle: str
    state: str
    value: float | None
    unit: str
    ratio: float | None
    """Against the baseline version. Above 1 is better, whatever the unit."""
    low: float | None
    high: float | None

    def text(self) -> str:
        if self.value is None:
            return self.state
        figure = f"{self.value:.3g}" if self.value < 100 else f"{self.value:.0f}"
        interval = "" if self.low is None else f" [{self.low:.2f}, {self.high:.2f}]"
        return figure + ("" if self.ratio is None else f" · {self.ratio:.2f}x{interval}")


@dataclass(frozen=True)
class BenchReport:
    verdict: str
    reason: str
    hardware: str
    baseline: str
    cells: list[Cell]
    bottlenecks: list[str]
    problems: list[str]
    """Failed benchmarks, wrong known answers, and regressions against each version's previous run."""
    folder: Path

    def rows(self) -> list[list[str]]:
        versions = list(dict.fromkeys(cell.paddle for cell in sorted(self.cells, key=lambda cell: _order(cell.paddle))))
        texts = {(cell.name, cell.unit, cell.paddle): cell.text() for cell in self.cells}
        lines = dict.fromkeys((cell.name, cell.unit) for cell in self.cells)
        return [
            ["benchmark", "unit", *versions],
            *([*line, *(texts.get((*line, v), "-") for v in versions)] for line in lines),
        ]


def bench_report(
    folder: str | Path = DEFAULT_FOLDER,
    *,
    baseline: str | None = None,
    machine: str | None = None,
    threshold: float = 0.1,
    site: bool = False,
) -> BenchReport:
    """Write report.html, report.md, report.csv and ratios.png from each version's latest results."""
    check_fraction("--threshold", threshold)
    folder = Path(folder)
    history = read_results(folder, machine)
    keys = ["benchmark", "parameters", "stack"]
    latest, versions = (
        history.drop_duplicates(keys, keep="last").sort_values(keys[:2]),
        sorted(set(history["stack"]), key=_order),
    )
    if (baseline := baseline or versions[0]) not in versions:
        raise ZooError(f"there are no results for {baseline}, only for {'; '.join(versions)}")
    reference = {(row.benchmark, row.parameters): row for row in latest[latest["stack"] == baseline].itertuples()}
    cells = [
        _cell(row, None if row.stack == baseline else reference.get((row.benchmark, row.parameters)))
        for row in latest.itertuples()
    ]
    problems = [f"{c.name} failed on {c.paddle}" for c in cells if c.state == "failed"]
    problems += [
        f"the known answer is off by {c.value:.2g} on {c.paddle}"
        for c in cells
        if c.unit == "logit error" and (c.value or 0) > TOLERANCE
    ]
    for _, runs in history[history.state == "measured"].groupby(keys):
        before, after = [None, *runs.itertuples()][-2:]
        change = _cell(after, before)
        if (worst := change.ratio if change.unit == "MiB" else change.high) is not None and worst < 1 - threshold:
            problems.append(f"{change.name} on {change.paddle} fell to {change.ratio:.2f}x of its previous run")
    reason = "; ".join(problems[:3]) or f"ratios are against Paddle {baseline}, and above 1 is better"
    bottlenecks = [line for version in versions for line in _bottlenecks([c for c in cells if c.paddle == version])]
    result = BenchReport(
        "fail" if problems else "measured",
        reason,
        history.hardware.iloc[-1],
        baseline,
        cells,
        bottlenecks,
        problems,
        folder,
    )
    _write(result)
    if site:
        if not (folder / "code.git").exists():
            raise ZooError(f"{folder} is from a plain `asv run`, so `asv publish` makes its site")
        with tempfile.TemporaryDirectory() as scratch:
            if asv(folder.absolute(), Path(scratch), ["publish", "--no-pull"], {}):
                raise ZooError("asv publish failed; its log above says why")
    return result


def _order(version: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), version)


def _cell(row: Any, other: Any) -> Cell:
    group, _, method = row.benchmark.partition(".")[2].partition(".")
    kind, _, what = method.partition("_")
    words = (
        re.sub(r"^(pipeline|loader|model|mode|job|protocol)=|^device=cpu$", "", word) for word in row.parameters.split()
    )
    title = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", group).lower()
    tracked = what.replace("_", " ") if kind == "track" else ""
    name = " ".join(filter(None, ["" if title in tracked else title, tracked, *words]))
    unit, value = {"seconds": ("s", row.value), "bytes": ("MiB", row.value / 2**20)}.get(
        row.unit, (row.unit, row.value)
    )
    if kind == "time" and what != "job":
        unit, value = "clips/s" if re.search(r"\b(tsm|video)\b", name) else "images/s", 1 / row.value
    if row.state != "measured" or other is None or other.state != "measured" or unit == "logit error":
        return Cell(name, row.stack, row.state, value if row.state == "measured" else None, unit, None, None, None)
    return Cell(
        name, row.stack, row.state, value, unit, other.value / row.value, *_interval(other.samples, row.samples)
    )


def _interval(before: list[float], after: list[float]) -> tuple[float | None, float | None]:
    """A ratio of medians' 95% bootstrap interval. It knows the noise within a run, not drift between runs."""
    if min(len(before), len(after)) < LEAST_SAMPLES:
        return None, None
    random = np.random.default_rng(0)
    first, second = (np.median(random.choice(samples, (2000, len(samples))), 1) for samples in (before, after))
    low, high = np.percentile(first / second, (2.5, 97.5))
    return float(low), float(high)


def _bottlenecks(cells: list[Cell]) -> list[str]:
    """A loader that is slower than the model that it feeds is the bottleneck."""

    def best(pattern: str, gpu: bool) -> float:
        return max(
            (c.value or 0 for c in cells if re.match(pattern, c.name) and ("device=gpu" in c.name) == gpu), default=0
        )

    pairs = {
        "ResNet50 training": ("pipeline image training dali", "step resnet50"),
        "ResNet50 inference": ("pipeline image evaluation dali", "predictor resnet50"),
        "TSM inference": ("pipeline video dali", "predictor tsm"),
    }
    found = [(job, gpu, best(a, gpu), best(b, gpu)) for job, (a, b) in pairs.items() for gpu in (False, True)]
    return [
        f"{cells[0].paddle}, {job}{' on the GPU' * gpu}: "
        f"the {'model' if loader > model else 'loader'} is the bottleneck "
        f"(DALI gives {loader:.3g}/s, the model takes {model:.3g}/s)"
        for job, gpu, loader, model in found
        if loader and model
    ]


def _write(report: BenchReport) -> None:
    rows, figure = report.rows(), _plot(report)
    escaped = [[re.sub(r"([|<>*\\`])", r"\\\1", text) for text in row] for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in (escaped[0], ["---"] * len(rows[0]), *escaped[1:])]
    write_text(report.folder / "report.md", "\n".join([*lines, "", *(f"- {line}" for line in report.bottlenecks), ""]))
    write_table(report.folder / "report.csv", pd.DataFrame(map(vars, report.cells)))
    with replacing(report.folder / "ratios.png") as draft:
        draft.write_bytes(png(figure))
    write_run(report.folder, "bench", report, {}, None, {"rows": rows, "plot": embedded(figure)})


def _plot(report: BenchReport) -> Figure:
    cells = [cell for cell in report.cells if cell.low is not None]
    names, versions = (
        list(dict.fromkeys(cell.name for cell in cells)),
        sorted({cell.paddle for cell in cells}, key=_order),
    )
    figure = Figure((9, 1.4 + 0.34 * len(names)), layout="constrained")
    axes = figure.add_subplot(xlabel=f"speed against Paddle {report.baseline}, with 95% intervals ({report.hardware})")
    for place, version in enumerate(versions):
        own = [cell for cell in cells if cell.paddle == version]
        heights = [names.index(cell.name) + 0.7 * ((place + 0.5) / len(versions) - 0.5) for cell in own]
        axes.hlines(
            heights, [cell.low or 0 for cell in own], [cell.high or 0 for cell in own], f"C{place}", linewidth=1
        )
        axes.plot([cell.ratio or 0 for cell in own], heights, "o", color=f"C{place}", markersize=3.5, label=version)
    for place in range(0, len(names), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="0.95", zorder=0)
    axes.axvline(1, color="0.4", linewidth=1)
    axes.set_yticks(range(len(names)), names, fontsize=8)
    axes.set_ylim(len(names) - 0.5 if names else 1, -0.5)
    if versions:
        figure.legend(loc="outside upper right", ncols=len(versions), frameon=False)
    return figure
