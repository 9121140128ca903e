"""`zoo serve`: a Triton for some cards, or for a model repository."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from checkpoints.card import DEFAULT_CARD, Card, load_card
from checkpoints.errors import ZooError
from checkpoints.progress import Progress, silent
from serving.endpoints import Endpoints
from serving.installation import find_installation
from serving.server import TritonProcess
from zoo.deployment.export import export


@contextmanager
def serve(
    cards: Sequence[str | Path | Card] = (),
    *,
    repository: str | Path | None = None,
    weights: str | Path | None = None,
    device: str | None = None,
    http_port: int = 0,
    grpc_port: int = 0,
    metrics_port: int = 0,
    progress: Progress = silent,
) -> Iterator[TritonProcess]:
    """Run Triton on loopback for the length of a `with` block. Port 0 takes any free one."""
    records = [load_card(card) for card in cards or ([] if repository else [DEFAULT_CARD])]
    if weights is not None and len(records) != 1:
        raise ZooError("--weights needs exactly one card")
    installation = find_installation()
    endpoints = Endpoints("127.0.0.1", http_port, grpc_port, metrics_port).claimed()
    with ExitStack() as stack:
        folder = Path(repository or stack.enter_context(tempfile.TemporaryDirectory(prefix="zoo-models-")))
        for record in records:
            export(record, folder, weights=weights, device=device, progress=progress)
        server = TritonProcess(installation, folder, endpoints, stack.enter_context(tempfile.TemporaryFile("a+b")))
        stack.callback(server.stop)
        progress("Starting Triton", 0, None)
        server.wait_until_ready()
        progress("Starting Triton", 1, 1)
        yield server
