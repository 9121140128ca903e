from pathlib import Path
from typing import Annotated

import typer

from zoo.cli import options
from zoo.cli.terminal import BAD_INPUT, say, show, show_json, show_table, working


def run(
    name: options.Name,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Images, clips or folders of frames.")],
    top: Annotated[int, typer.Option(help="How many classes to show.")] = 5,
    weights: options.Weights = None,
    runner: options.Runner = "inference",
    loader: options.Loader = "dali",
    device: options.Device = None,
    threads: options.Threads = None,
    batch_size: options.BatchSize = None,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Classify images or clips."""
    from zoo.jobs.predict import predict

    with working() as progress:
        options.trust(trust_code, [name])
        predictions = predict(
            name,
            files,
            top=top,
            weights=weights,
            runner=runner,
            loader=loader,
            device=device,
            threads=threads,
            batch_size=batch_size,
            progress=progress,
        )
    if as_json:
        show_json(predictions)
    for prediction in predictions:
        if prediction.error:
            say(f"error: {prediction.file}: {prediction.error}")
        elif not as_json:
            show(prediction.file)
            show_table((f"  {g.probability:7.2%}", g.label, f"({g.index})") for g in prediction.top)
    if any(prediction.error for prediction in predictions):
        raise typer.Exit(BAD_INPUT)
