"""The report as files: a page, Markdown, CSV and a plot."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from checkpoints.atomic import replacing, write_text
from zoo.bench.history.measurements import Run
from zoo.core.verdicts import Judgement
from zoo.jobs.bench_report.cells import day_of
from zoo.jobs.bench_report.result import BenchReport, figure
from zoo.jobs.bench_report.trends import Trend
from zoo.reports.folder import RunFolder
from zoo.reports.markdown import as_text, bullets, table
from zoo.reports.plots import embedded, png
from zoo.reports.spreadsheets import write_table

_MOST_PLOTTED_ROWS = 80
FILES = ("report.md", "report.csv", "ratios.png")
"""Beside those of every run folder."""


def write_files(
    folder: RunFolder, report: BenchReport, problems: Sequence[Judgement], trends: Sequence[Trend], runs: Sequence[Run]
) -> None:
    plot = _plot(report)
    write_text(folder.drafts / "report.md", _markdown(report))
    write_table(folder.drafts / "report.csv", pd.DataFrame(map(vars, report.cells)))
    with replacing(folder.drafts / "ratios.png") as draft:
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
    folder.publish(report, sections=sections)


def _markdown(report: BenchReport) -> str:
    verdict = [f"**{report.verdict}** on {as_text(report.hardware)}", ""]
    news = bullets([*report.problems, *report.changes])
    return "\n".join([*verdict, *news, *table(report.rows()), *bullets(report.bottlenecks)])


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
