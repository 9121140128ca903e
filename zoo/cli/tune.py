from pathlib import Path
from typing import Annotated

from typer import Option

from zoo.cli import options
from zoo.cli.ci import CiFiles
from zoo.cli.data import show_reading
from zoo.cli.terminal import exit_with, show_json, show_notes, show_table, show_verdict, working
from zoo.reports.summary import Summary


def run(
    name: options.Name,
    model_repository: Annotated[Path, Option(help="The repository that gets the winner.")] = Path("models"),
    data: Annotated[
        Path | None, Option(help=f"{options.DATA_HELP} Or a plain folder of files. Lower precisions need it.")
    ] = None,
    calibration: options.Calibration = None,
    labels: options.Labels = None,
    classes: options.Classes = None,
    numbering: options.Numbering = "auto",
    encoding: options.Encoding = None,
    columns: options.Columns = None,
    split: options.Split = None,
    limit: options.Limit = None,
    weights: options.Weights = None,
    device: options.Device = None,
    concurrency: Annotated[int, Option(help="The requests in flight to tune for; with --p99, the most.")] = 8,
    p99: Annotated[float | None, Option(help="Tune for the highest rate within this p99, in milliseconds.")] = None,
    budget: Annotated[
        float,
        Option(
            help="Seconds of trials. Calibrating, checking accuracy and measuring again are extra.",
            min=0,
        ),
    ] = 600,
    margin: options.Margin = 0.01,
    out: options.Out = None,
    inputs: options.Inputs = None,
    trust_code: options.TrustCode = False,
    junit: options.Junit = None,
    markdown: options.Markdown = None,
    as_json: options.Json = False,
) -> None:
    """Find the fastest serving configuration that keeps the accuracy."""
    from zoo.jobs.tune import tune

    ci = CiFiles("tune", junit, markdown)
    with ci.guarding(), working() as progress:
        options.trust(trust_code, [name])
        result = tune(
            name,
            model_repository,
            data=data,
            calibration=calibration,
            labels=labels,
            classes=classes,
            numbering=numbering,
            encoding=encoding,
            columns=columns,
            split=split,
            limit=limit,
            weights=weights,
            device=device,
            concurrency=concurrency,
            p99_ms=p99,
            budget=budget,
            margin=margin,
            out=out,
            inputs=inputs,
            progress=progress,
        )
    ci.write(Summary(result.verdict, result.reason, name, tables=[result.rows()], notes=result.notes))
    if as_json:
        show_json(result)
    else:
        show_reading(result.reading)
        show_table(result.rows())
        show_notes(result.notes)
        show_verdict(result.verdict, result.reason, result.folder)
    exit_with(result.verdict)
