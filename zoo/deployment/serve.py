"""`zoo serve`: a Triton for some cards, or for a model repository."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from checkpoints.card import DEFAULT_CARD, Card, load_card
from checkpoints.errors import ZooError
from checkpoints.progress import Progress, silent
from serving.endpoints import Endpoints
from serving.installation import find_installation
from serving.supervisor import Server
from zoo.deployment.export import export

_LOGGER = logging.getLogger(__name__)


@contextmanager
def serve(
    cards: Sequence[str | Path | Card] | str | Path | Card = (),
    *,
    repository: str | Path | None = None,
    weights: str | Path | None = None,
    device: str | None = None,
    host: str = "127.0.0.1",
    accept_known_flaws: bool = False,
    http_port: int = 0,
    grpc_port: int = 0,
    metrics_port: int = 0,
    tritonserver: str | Path | None = None,
    log: str | Path | None = None,
    report: Callable[[str], None] = _LOGGER.warning,
    progress: Progress = silent,
) -> Iterator[Server]:
    """Run a supervised Triton for the length of a `with` block. Port 0 takes any free one."""
    cards = [cards] if isinstance(cards, str | Path | Card) else cards
    records = [load_card(card) for card in cards or ([] if repository else [DEFAULT_CARD])]
    if weights is not None and len(records) != 1:
        raise ZooError("--weights needs exactly one card")
    if device is not None and not records:
        raise ZooError("--device places the cards that are named; a repository's models say their own in config.pbtxt")
    endpoints = Endpoints(host, http_port, grpc_port, metrics_port)
    if not (endpoints.is_loopback or tritonserver or accept_known_flaws):
        raise ZooError(
            f"the embedded Triton 2.51 has published flaws that let anyone who reaches {host} run code here: "
            "use --tritonserver with release 25.07 or later, or pass --accept-known-flaws"
        )
    installation, endpoints = find_installation(tritonserver), endpoints.claimed()
    with ExitStack() as stack:
        folder = Path(repository or stack.enter_context(tempfile.TemporaryDirectory(prefix="zoo-models-")))
        for record in records:
            export(record, folder, weights=weights, device=device, progress=progress)
        server = Server(installation, folder, endpoints, report, Path(log) if log else None)
        stack.callback(server.stop)
        progress("Starting Triton", 0, None)
        server.wait_until_ready()
        progress("Starting Triton", 1, 1)
        yield server
