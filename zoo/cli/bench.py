from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from zoo.cli import bench_load, options
from zoo.cli.ci import CiFiles
from zoo.cli.terminal import exit_with, show, show_json, show_notes, show_table, show_verdict, working
from zoo.reports.summary import Case, Summary

if TYPE_CHECKING:
    from zoo.jobs.bench_report.result import BenchReport

app = Typer(
    no_args_is_help=True,
    help="Benchmarks: across Paddle versions with asv, against peers, and of a live endpoint.",
    rich_markup_mode=None,
)
_FOLDER = Path("runs/bench")
Machine = Annotated[str | None, Option(help="Whose results to take.", show_default="the machine that ran last")]
Select = Annotated[str | None, Option(help="Only the benchmarks whose name holds this text or regular expression.")]
Threshold = Annotated[float, Option(help="The loss against a benchmark's level that fails, as a fraction.")]
Folder = Annotated[Path, Argument(metavar="[DIR]", help="From `zoo bench run`, or above `asv run`'s results.")]


@app.command()
def run(
    paddle: Annotated[
        list[str] | None, Option(help=f"{options.PADDLE_HELP} Repeatable.", show_default="2.6.2 to 3.3")
    ] = None,
    dali: Annotated[list[str] | None, Option(help="A DALI version, requirement or wheel. Repeatable.")] = None,
    index: options.Index = None,
    quick: Annotated[bool, Option("--quick", help="Fewer and smaller cases: a few minutes for each version.")] = False,
    select: Select = None,
    suite: Annotated[
        Path | None, Option(help="Your own asv benchmarks, in place of ours; --card adds to them.")
    ] = None,
    code: Annotated[
        list[Path] | None, Option(help="A package or module that your suite measures, to keep with it. Repeatable.")
    ] = None,
    card: Annotated[list[str] | None, Option(help="Your own model, for the built-in workloads. Repeatable.")] = None,
    pipeline: Annotated[
        list[str] | None,
        Option(metavar="MODULE:FUNCTION", help="Your own DALI pipeline, to time beside our loaders. Repeatable."),
    ] = None,
    data: Annotated[Path | None, Option(help="Your own images or clips.", show_default="generated ones")] = None,
    device: Annotated[
        str | None, Option(help="gpu adds the GPU's cases; cpu does not.", show_default="gpu if there is one")
    ] = None,
    processes: Annotated[int | None, Option(help="For each benchmark.", show_default="5, or 3 with --quick")] = None,
    threshold: Threshold = 0.1,
    machine: Annotated[
        str | None, Option(help="A name for this machine's results.", show_default="its hardware's")
    ] = None,
    out: Annotated[Path, Option(help="The folder that keeps the history.")] = _FOLDER,
    inputs: options.Inputs = None,
    trust_code: options.TrustCode = False,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    as_json: options.Json = False,
) -> None:
    """Run the asv suite on each Paddle version, and report."""
    from zoo.jobs.bench_report import bench_report
    from zoo.jobs.bench_run import MATRIX, bench_run

    ci = CiFiles("bench run", junit, markdown)
    with ci.guarding(), working() as progress:
        options.trust(trust_code, card)
        bench_run(
            paddle or MATRIX,
            dali=dali or (),
            index=index,
            quick=quick,
            select=select,
            data=data,
            machine=machine,
            out=out,
            suite=suite,
            code=code or (),
            cards=card or (),
            pipelines=pipeline or (),
            device=device,
            processes=processes,
            threshold=threshold,
            inputs=inputs,
            progress=progress,
        )
        result = bench_report(out, threshold=threshold)
    _conclude(result, ci, as_json)


@app.command()
def report(
    folder: Folder = _FOLDER,
    baseline: Annotated[
        str | None, Option(help="The version that ratios are against.", show_default="the oldest")
    ] = None,
    machine: Machine = None,
    threshold: Threshold = 0.1,
    site: Annotated[bool, Option("--site", help="Also write asv's site, into DIR/html.")] = False,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    as_json: options.Json = False,
) -> None:
    """What changed, the trends, and the versions side by side."""
    from zoo.jobs.bench_report import bench_report

    ci = CiFiles("bench report", junit, markdown)
    with ci.guarding():
        result = bench_report(folder, baseline=baseline, machine=machine, threshold=threshold, site=site)
    _conclude(result, ci, as_json)


def _conclude(result: "BenchReport", ci: CiFiles, as_json: bool) -> None:
    cases = [Case(f"{gate.name} on {gate.paddle}", gate.verdict, gate.text()) for gate in result.gates]
    notes = [*result.problems, *result.changes, *result.bottlenecks]
    ci.write(Summary(result.verdict, result.reason, cases=cases, tables=[result.rows()], notes=notes))
    if as_json:
        show_json(result)
    else:
        show_table(result.rows())
        show()
        show_notes([*result.bottlenecks, *result.changes])
        for problem in result.problems:
            if problem not in result.reason:
                show(f"also: {problem}")
        show_verdict(result.verdict, result.reason, result.folder)
    exit_with(result.verdict)


@app.command()
def accept(
    folder: Folder = _FOLDER, select: Select = None, machine: Machine = None, as_json: options.Json = False
) -> None:
    """Make the latest results the levels that later runs are held to."""
    from zoo.jobs.bench_accept import bench_accept

    result = bench_accept(folder, select=select, machine=machine)
    if as_json:
        show_json(result)
    else:
        for name in result.accepted:
            show(f"accepted {name}")
        show_notes(f"{name} is broken or past its limit, which cannot be accepted" for name in result.still_failing)
    if result.still_failing and not result.accepted:
        exit_with("fail")


@app.command()
def peers(
    data: Annotated[Path | None, Option(help="A folder of images.", show_default="generated ones")] = None,
    clips: Annotated[Path | None, Option(help="A folder of clips.", show_default="generated ones")] = None,
    labelled: Annotated[
        list[Path] | None, Option(help="A list or folder of labelled ImageNet photos, for the tuned rows. Repeatable.")
    ] = None,
    calibration: Annotated[
        Path | None, Option(help="Other photos, to calibrate INT8.", show_default="some held out of --labelled")
    ] = None,
    calibration_clips: Annotated[
        Path | None, Option(help="Other clips, to calibrate INT8.", show_default="some held out of --clips")
    ] = None,
    select: Annotated[
        str | None, Option(help="Only the rows whose name holds this text, or one of 'this|that'.")
    ] = None,
    budget: Annotated[float, Option(help="Seconds of timing for each row.", min=0)] = 20,
    out: options.Out = None,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    as_json: options.Json = False,
) -> None:
    """Our default paths beside the best other ways to do the same work."""
    from zoo.jobs.bench_peers import bench_peers

    ci = CiFiles("bench peers", junit, markdown)
    with ci.guarding(), working() as progress:
        result = bench_peers(
            data,
            clips,
            labelled=labelled or (),
            calibration=calibration,
            calibration_clips=calibration_clips,
            select=select,
            budget=budget,
            out=out,
            progress=progress,
        )
    cases = [
        Case(each.name, "fail" if each.status == "wrong" else "measured", f"{each.ratio:.2f}x {each.status}")
        for each in result.comparisons
    ]
    tables = result.tables()
    ci.write(Summary(result.verdict, result.reason, cases=cases, tables=list(tables.values()), notes=result.notes))
    if as_json:
        show_json(result.comparisons)
    else:
        for title, rows in tables.items():
            show(title)
            show_table(rows)
            show()
        show_notes(result.notes)
        show_verdict(result.verdict, result.reason, result.folder)
    exit_with(result.verdict)


app.command("load")(bench_load.run)
