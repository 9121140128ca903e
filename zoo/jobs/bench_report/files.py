"""The report as files: a page, Markdown, CSV and a plot."""

import re

import pandas as pd
from matplotlib.figure import Figure

from checkpoints.atomic import replacing, write_text
from zoo.jobs.bench_report.result import BenchReport, oldest_first
from zoo.reports.folder import write_run, write_table
from zoo.reports.plots import embedded, png


def write_files(report: BenchReport) -> None:
    figure = _plot(report)
    write_text(report.folder / "report.md", _markdown(report))
    write_table(report.folder / "report.csv", pd.DataFrame(map(vars, report.cells)))
    with replacing(report.folder / "ratios.png") as draft:
        draft.write_bytes(png(figure))
    write_run(report.folder, "bench", report, sections={"rows": report.rows(), "plot": embedded(figure)})


def _markdown(report: BenchReport) -> str:
    def line(row: list[str]) -> str:
        escaped = (re.sub(r"([|<>*\\`])", r"\\\1", text) for text in row)
        return f"| {' | '.join(escaped)} |"

    headings, *rows = report.rows()
    table = [line(headings), line(["---"] * len(headings)), *map(line, rows)]
    bullets = [f"- {bottleneck}" for bottleneck in report.bottlenecks]
    return "\n".join([*table, "", *bullets, ""])


def _plot(report: BenchReport) -> Figure:
    """A band for each benchmark that has an interval, and in it a dot and a bar for each version."""
    cells = [cell for cell in report.cells if cell.low is not None]
    names = list(dict.fromkeys(cell.name for cell in cells))
    versions = oldest_first(cell.paddle for cell in cells)
    figure = Figure((9, 1.4 + 0.34 * len(names)), layout="constrained")
    axes = figure.add_subplot(xlabel=f"speed against Paddle {report.baseline}, with 95% intervals ({report.hardware})")
    for place, version in enumerate(versions):
        own = pd.DataFrame(vars(cell) for cell in cells if cell.paddle == version)
        offset_in_band = 0.7 * ((place + 0.5) / len(versions) - 0.5)
        heights = own["name"].map(names.index) + offset_in_band
        axes.hlines(heights, own.low, own.high, f"C{place}", linewidth=1)
        axes.plot(own.ratio, heights, "o", color=f"C{place}", markersize=3.5, label=version)
    for place in range(0, len(names), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="0.95", zorder=0)
    axes.axvline(1, color="0.4", linewidth=1)
    axes.set_yticks(range(len(names)), names, fontsize=8)
    axes.set_ylim(len(names) - 0.5 if names else 1, -0.5)
    if versions:
        figure.legend(loc="outside upper right", ncols=len(versions), frameon=False)
    return figure
