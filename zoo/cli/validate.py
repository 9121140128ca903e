from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from zoo.cli import options
from zoo.cli.compare import show_comparison
from zoo.cli.terminal import exit_with, show, show_json, show_notes, show_table, show_verdict, working

if TYPE_CHECKING:
    from zoo.evaluation.metrics import MeasuredAccuracy

_SKIPPED_SHOWN = 10


def run(
    name: options.Name,
    data: Annotated[Path, Option(help=options.DATA_HELP)],
    labels: options.Labels = None,
    classes: Annotated[Path | None, Option(help="A file that says which class each number stands for.")] = None,
    numbering: Annotated[str, Option(help="How labels count: auto, zero-based, one-based or devkit.")] = "auto",
    limit: options.Limit = None,
    weights: options.Weights = None,
    runner: options.Runner = "inference",
    loader: options.Loader = "dali",
    device: options.Device = None,
    threads: options.Threads = None,
    batch_size: options.BatchSize = None,
    expect: options.Expect = None,
    baseline: Annotated[Path | None, Option(help="A run folder on the same data to judge against.")] = None,
    diagnose: Annotated[bool, Option("--diagnose", help="If accuracy is short, look for the cause.")] = False,
    margin: options.Margin = 0.01,
    max_skipped: Annotated[float, Option(help="The share of unreadable files above which the run fails.")] = 0.01,
    out: options.Out = None,
    resume: Annotated[bool, Option("--resume/--restart", help="Go on with an unfinished run in --out.")] = True,
    as_json: options.Json = False,
) -> None:
    """Measure accuracy on a data set, and judge it."""
    from zoo.core.cluster import Cluster
    from zoo.jobs.validate import validate

    with working() as progress:
        result = validate(
            name,
            data,
            labels=labels,
            classes=classes,
            numbering=numbering,
            limit=limit,
            weights=weights,
            runner=runner,
            loader=loader,
            device=device,
            threads=threads,
            batch_size=batch_size,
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
    if as_json:
        show_json(result)
    else:
        show_accuracy(result)
        if result.comparison:
            show_comparison(result.comparison)
        if result.diagnosis:
            show(f"diagnosis: {result.diagnosis.cause or 'unexplained'}: {result.diagnosis.detail}")
        elif diagnose:
            show("diagnosis: none, since nothing looks wrong")
        show_notes(result.notes)
        if result.resumed:
            show_notes([f"resumed after {result.resumed:,} samples"])
        show_verdict(result.verdict, result.reason, result.folder)
    exit_with(result.verdict)


def show_accuracy(accuracy: "MeasuredAccuracy") -> None:
    figures = (
        ("top-1", accuracy.top1, accuracy.top1_correct, accuracy.top1_interval),
        ("top-5", accuracy.top5, accuracy.top5_correct, accuracy.top5_interval),
    )
    show_table(
        (
            name,
            f"{share:7.2%}",
            f"{correct:,} of {accuracy.samples:,}",
            f"95% interval {low:.2%} to {high:.2%}",
        )
        for name, share, correct, (low, high) in figures
    )
    for skipped in accuracy.skipped[:_SKIPPED_SHOWN]:
        show(f"skipped: {skipped.file}: {skipped.reason}")
    if len(accuracy.skipped) > _SKIPPED_SHOWN:
        show(f"skipped: {len(accuracy.skipped) - _SKIPPED_SHOWN:,} more, named in samples.csv")
