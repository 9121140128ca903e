import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from zoo.cli import options
from zoo.cli.terminal import show, working


def run(
    names: Annotated[list[str] | None, Argument(metavar="[NAME]...", help="Cards to export and serve.")] = None,
    model_repository: Annotated[Path | None, Option(help="A Triton model repository to serve.")] = None,
    weights: options.Weights = None,
    device: options.Device = None,
    http_port: options.Port = 8000,
    grpc_port: options.Port = 8001,
    metrics_port: options.Port = 8002,
) -> None:
    """Run Triton with the Paddle backend, until Ctrl-C or SIGTERM."""
    from zoo.deployment.serve import serve

    with ExitStack() as stack:
        with working() as progress:
            server = stack.enter_context(
                serve(
                    names or [],
                    repository=model_repository,
                    weights=weights,
                    device=device,
                    http_port=http_port,
                    grpc_port=grpc_port,
                    metrics_port=metrics_port,
                    progress=progress,
                )
            )
        show(f"ready: {server.endpoints.url('http')} {server.endpoints.url('grpc')}")
        with suppress(KeyboardInterrupt):
            while server.is_running():
                time.sleep(0.2)
