from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import zoo
from zoo.cli import options
from zoo.cli.ci import CiFiles
from zoo.cli.compare import show_comparison
from zoo.cli.data import exit_after_dry_run, reading_tables, show_reading
from zoo.cli.terminal import exit_with, show, show_json, show_notes, show_table, show_verdict, working
from zoo.reports.summary import Summary, TextTable

if TYPE_CHECKING:
    from zoo.evaluation.metrics import MeasuredAccuracy
    from zoo.jobs.validate import Validation

_SKIPPED_SHOWN = 10


def run(
    name: options.Name,
    data: Annotated[Path, Option(help=options.DATA_HELP)],
    labels: options.Labels = None,
    classes: options.Classes = None,
    numbering: options.Numbering = "auto",
    encoding: options.Encoding = None,
    columns: options.Columns = None,
    split: options.Split = None,
    limit: options.Limit = None,
    weights: options.Weights = None,
    runner: options.Runner = "inference",
    loader: options.Loader = "dali",
    device: options.Device = None,
    threads: options.Threads = None,
    batch_size: options.BatchSize = None,
    precision: Annotated[str, Option(help="float32; on a CPU bfloat16 or int8; elsewhere float16.")] = "float32",
    calibration: options.Calibration = None,
    expect: options.Expect = None,
    baseline: Annotated[Path | None, Option(help="A run folder on the same data to judge against.")] = None,
    diagnose: Annotated[bool, Option("--diagnose", help="If accuracy is short, look for the cause.")] = False,
    margin: options.Margin = 0.01,
    max_skipped: Annotated[float, Option(help="The share of unreadable files above which the run fails.")] = 0.01,
    out: options.Out = None,
    resume: Annotated[bool, Option("--resume/--restart", help="Go on with an unfinished run in --out.")] = True,
    trust_code: options.TrustCode = False,
    dry_run: options.DryRun = False,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    as_json: options.Json = False,
) -> None:
    """Measure accuracy on a data set, and judge it."""
    if dry_run:
        read = zoo.dry_run(
            name,
            data,
            labels=labels,
            classes=classes,
            numbering=numbering,
            encoding=encoding,
            columns=columns,
            split=split,
        )
        exit_after_dry_run(read, as_json)
    from zoo.core.cluster import Cluster
    from zoo.jobs.validate import validate

    ci = CiFiles("validate", junit, markdown)
    with ci.guarding(), working() as progress:
        options.trust(trust_code, [name])
        result = validate(
            name,
            data,
            labels=labels,
            classes=classes,
            numbering=numbering,
            encoding=encoding,
            columns=columns,
            split=split,
            limit=limit,
            weights=weights,
            runner=runner,
            loader=loader,
            device=device,
            threads=threads,
            batch_size=batch_size,
            precision=precision,
            calibration=calibration,
            expect=expect,
            baseline=baseline,
            diagnose=diagnose,
            margin=margin,
            max_skipped=max_skipped,
            out=out,
            resume=resume,
            progress=progress,
        )
    if not Cluster.from_environment().is_first:
        return  # the first process speaks for all; the launcher would kill it if another exited non-zero
    notes = result.notes if precision == "float32" else [f"it ran in {precision}", *result.notes]
    ci.write(_summary(name, result, notes))
    if as_json:
        show_json(result)
    else:
        show_reading(result.reading)
        show_accuracy(result)
        if result.comparison:
            show_comparison(result.comparison)
        if result.diagnosis:
            show(f"diagnosis: {result.diagnosis.cause or 'unexplained'}: {result.diagnosis.detail}")
        elif diagnose:
            show("diagnosis: none, since nothing looks wrong")
        show_notes(notes)
        if result.resumed:
            show_notes([f"resumed after {result.resumed:,} samples"])
        show_verdict(result.verdict, result.reason, result.folder)
    exit_with(result.verdict)


def _summary(name: str, result: "Validation", remarks: list[str]) -> Summary:
    notes = [*remarks, *skipped_lines(result)]
    if result.diagnosis:
        notes.append(f"diagnosis: {result.diagnosis.cause or 'unexplained'}: {result.diagnosis.detail}")
    tables: list[TextTable] = [result.rows(), *reading_tables(result.reading)]
    return Summary(result.verdict, result.reason, name, tables=tables, notes=notes)


def show_accuracy(accuracy: "MeasuredAccuracy") -> None:
    _, *rows = accuracy.rows()
    show_table((name, f"{share:>7}", right, f"95% interval {interval}") for name, share, right, interval in rows)
    for line in skipped_lines(accuracy):
        show(line)


def skipped_lines(accuracy: "MeasuredAccuracy") -> Iterator[str]:
    for skipped in accuracy.skipped[:_SKIPPED_SHOWN]:
        yield f"skipped: {skipped.file}: {skipped.reason}"
    if len(accuracy.skipped) > _SKIPPED_SHOWN:
        yield f"skipped: {len(accuracy.skipped) - _SKIPPED_SHOWN:,} more, named in samples.csv"
