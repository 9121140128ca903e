"""The report as files: a page, Markdown, CSV and a plot."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from checkpoints.atomic import replacing, write_text
from checkpoints.errors import ZooError
from zoo.bench.history import MARKER
from zoo.bench.history.measurements import Run
from zoo.core.verdicts import Judgement
from zoo.jobs.bench_report.cells import day_of
from zoo.jobs.bench_report.result import BenchReport, figure
from zoo.jobs.bench_report.trends import Trend
from zoo.reports.folder import write_run, write_table
from zoo.reports.plots import embedded, png

_MOST_PLOTTED_ROWS = 80
_FILES = ("report.html", "report.md", "report.csv", "ratios.png", "result.json")


def refuse_foreign_files(folder: Path) -> None:
    """asv's results may lie in a project's own root. An earlier report would have left all of its files there."""
    present = [folder / name for name in _FILES if (folder / name).exists()]
    if 0 < len(present) < len(_FILES) and not (folder / MARKER).exists():
        raise ZooError(f"the report would replace {present[0]}, which no report wrote: move it away")


def write_files(
    report: BenchReport, problems: Sequence[Judgement], trends: Sequence[Trend], runs: Sequence[Run]
) -> None:
    plot = _plot(report)
    write_text(report.folder / "report.md", _markdown(report))
    write_table(report.folder / "report.csv", pd.DataFrame(map(vars, report.cells)))
    with replacing(report.folder / "ratios.png") as draft:
        draft.write_bytes(png(plot))
    sections = {
        "problems": problems,
        "rows": report.rows(),
        "plot": embedded(plot) if any(cell.ratio for cell in report.cells) else None,
        "trends": trends,
        "line_names": list(dict.fromkeys(line for trend in trends for line in trend.lines)),
        "days": list(map(day_of, runs)),
        "figure": figure,
    }
    write_run(report.folder, "bench", report, sections=sections)


def _markdown(report: BenchReport) -> str:
    def line(row: list[str]) -> str:
        return f"| {' | '.join(map(_as_text, row))} |"

    def bullets(sentences: Sequence[str]) -> list[str]:
        return [*(f"- {_as_text(sentence)}" for sentence in sentences), ""] if sentences else []

    headings, *rows = report.rows()
    verdict = [f"**{report.verdict}** on {_as_text(report.hardware)}", ""]
    table = [line(headings), line(["---"] * len(headings)), *map(line, rows), ""]
    return "\n".join([*verdict, *bullets([*report.problems, *report.changes]), *table, *bullets(report.bottlenecks)])


def _as_text(text: str) -> str:
    """An underscore inside a word and the bracket of an interval mean nothing to Markdown, and are left."""
    return re.sub(r"([|<>*\\`&~$]|\](?=[(\[])|(?<!\w)_|^[#+])", r"\\\1", " ".join(text.split()))


def _plot(report: BenchReport) -> Figure:
    """A band for each benchmark, and in it a dot for each version's ratio and a bar for its interval."""
    versions = [version for version in report.columns() if version != report.baseline]
    cells = [cell for cell in report.cells if cell.ratio is not None and cell.paddle in versions]
    names = list(dict.fromkeys(cell.name for cell in cells))[:_MOST_PLOTTED_ROWS]
    plot = Figure((9, 1.4 + 0.34 * len(names)), layout="constrained")
    axes = plot.add_subplot(xscale="log")
    axes.set_xlabel(f"against Paddle {report.baseline}, with 95% intervals; to the right is better", parse_math=False)
    for place, version in enumerate(versions):
        offset_in_band = 0.7 * ((place + 0.5) / len(versions) - 0.5)
        own = [cell for cell in cells if cell.paddle == version and cell.name in names]
        heights = [names.index(cell.name) + offset_in_band for cell in own]
        for cell, height in zip(own, heights, strict=True):
            if cell.low is not None and cell.high is not None:
                axes.hlines(height, cell.low, cell.high, f"C{place}", linewidth=1)
        ratios = [cell.ratio or 1 for cell in own]
        axes.plot(ratios, heights, "o", color=f"C{place}", markersize=3.5, label=version.replace("$", r"\$"))
    for place in range(0, len(names), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="0.95", zorder=0)
    axes.axvline(1, color="0.4", linewidth=1)
    all_ratios = [1, *(cell.ratio or 1 for cell in cells)]
    axes.set_xlim(min(all_ratios) / 1.3, max(all_ratios) * 1.3)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 1.25, 1.5, 2, 3, 5, 6.5, 8)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:g}x"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_yticks(range(len(names)), [f"{name:.60}" for name in names], fontsize=8, parse_math=False)
    axes.set_ylim(len(names) - 0.5 if names else 1, -0.5)
    if cells:
        plot.legend(loc="outside upper right", ncols=min(4, len(versions)), frameon=False)
    else:
        plot.clear()
        plot.text(0.5, 0.5, f"No other version has a ratio to Paddle {report.baseline}", ha="center", parse_math=False)
    return plot
