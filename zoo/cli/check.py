from pathlib import Path
from typing import Annotated

from typer import Option

from zoo.cli import options
from zoo.cli.terminal import exit_with, show, show_json, show_notes, show_table, show_verdict, working
from zoo.cli.validate import show_accuracy


def run(
    name: options.Name = options.DEFAULT_CARD,
    data: Annotated[Path | None, Option(help=options.DATA_HELP, show_default="a smoke sample")] = None,
    labels: options.Labels = None,
    weights: options.Weights = None,
    loader: options.Loader = "dali",
    device: options.Device = None,
    threads: options.Threads = None,
    expect: options.Expect = None,
    margin: options.Margin = 0.01,
    out: options.Out = None,
    http_port: options.Port = 0,
    grpc_port: options.Port = 0,
    metrics_port: options.Port = 0,
    as_json: options.Json = False,
) -> None:
    """The main job: load, validate, benchmark, export, serve, query and report."""
    from zoo.jobs.check import check

    with working() as progress:
        result = check(
            name,
            data,
            labels=labels,
            weights=weights,
            loader=loader,
            device=device,
            threads=threads,
            expect=expect,
            margin=margin,
            out=out,
            http_port=http_port,
            grpc_port=grpc_port,
            metrics_port=metrics_port,
            progress=progress,
        )
    if as_json:
        show_json(result)
        exit_with(result.verdict)
    rows = []
    for agreement in result.agreements:
        evidence = f"largest error {agreement.difference:.1e}, tolerance {agreement.tolerance:.1e}"
        rows.append((agreement.name, "pass" if agreement.passed else "FAIL", evidence))
    for timing in result.timings:
        step = f"{1000 * timing.step_seconds:.0f} ms for a batch of {timing.batch_size}"
        rows.append((timing.name, f"{timing.items_per_second:.1f} samples/s", step))
    rows += [(file, label, "") for file, label in result.smoke.items()]
    show_table(rows)
    show()
    if result.accuracy:
        show_accuracy(result.accuracy)
    show_notes(result.notes)
    show_verdict(result.verdict, result.reason, result.folder)
    exit_with(result.verdict)
