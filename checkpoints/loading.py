"""From a card to its checked weights."""

from pathlib import Path

from checkpoints import formats
from checkpoints.card import Card, load_card
from checkpoints.download import download
from checkpoints.errors import CheckpointError, DownloadError
from checkpoints.matching import match
from checkpoints.progress import Progress, silent
from checkpoints.weights import Weights


def fetch(card: str | Path | Card, *, progress: Progress = silent) -> Path:
    """The path of a card's weights, downloaded if need be.

    A download without a published checksum enters the cache only if its names and shapes fit.
    """
    record = load_card(card)

    def check(file: Path) -> None:
        try:
            _read(record, file, None)
        except CheckpointError as error:
            address = record.source.url or str(record.source.hub)
            raise DownloadError(str(error).replace(str(file), f"the download from {address}")) from None

    return download(record.source, check, progress)


def load_weights(
    card: str | Path | Card,
    weights: str | Path | None = None,
    *,
    new_head_seed: int | None = None,
    progress: Progress = silent,
) -> Weights:
    """A card's weights, or those in the file `weights`, strictly matched to the card's network."""
    record = load_card(card)
    return _read(record, fetch(record, progress=progress) if weights is None else Path(weights), new_head_seed)


def _read(card: Card, path: Path, new_head_seed: int | None) -> Weights:
    video = card.network.architecture == "tsm"
    return match(formats.read(path), str(path), card.topology, video=video, new_head_seed=new_head_seed)
