from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from zoo.cli import options
from zoo.cli.ci import CiFiles
from zoo.cli.terminal import exit_with, show, show_json, show_table, show_verdict
from zoo.reports.summary import Summary

if TYPE_CHECKING:
    from zoo.evaluation.comparison import Comparison

SHOWN = 10


def run(
    baseline: Annotated[Path, Argument(metavar="RUN_A", help="The baseline's run folder.")],
    candidate: Annotated[Path, Argument(metavar="RUN_B", help="The run folder to judge.")],
    margin: options.Margin = 0.01,
    out: options.Out = None,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    as_json: options.Json = False,
) -> None:
    """Compare two runs on the same data, sample by sample."""
    from zoo.jobs.compare import compare

    ci = CiFiles("compare", junit, markdown)
    with ci.guarding():
        result = compare(baseline, candidate, margin=margin, out=out)
    top1 = ("top-1", f"{result.top1_before:.2%}", f"{result.top1_after:.2%}")
    differences = [(key, before, after) for key, (before, after) in result.differences.items()]
    rows = [("", str(baseline), str(candidate)), top1, *differences]
    ci.write(Summary(result.verdict, result.reason, f"{baseline} to {candidate}", tables=[rows]))
    if as_json:
        show_json(result)
    else:
        show_table((key, f"{before} -> {after}") for key, (before, after) in result.differences.items())
        show_comparison(result)
        show_verdict(result.verdict, result.reason, result.folder)
    exit_with(result.verdict)


def show_comparison(result: "Comparison") -> None:
    show(
        f"top-1 {result.top1_before:.2%} -> {result.top1_after:.2%} on {result.samples:,} samples; "
        f"largest logit difference {result.largest_logit_difference:.2g}\n"
        f"{len(result.changed):,} predictions changed: {result.gained:,} became right, {result.lost:,} became wrong"
    )
    show_table((f"  {c.file}", f"{c.before} -> {c.after}", f"(label: {c.label})") for c in result.changed[:SHOWN])
