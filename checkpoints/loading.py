"""From a card to its checked weights."""

from dataclasses import replace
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
            load_weights(record, file)
        except CheckpointError as error:
            address = record.source.url or str(record.source.hub)
            raise DownloadError(str(error).replace(str(file), f"the download from {address}")) from None

    return download(record.source, check, progress)


def load_weights(
    card: str | Path | Card,
    weights: str | Path | None = None,
    *,
    new_classes: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Weights:
    """A card's weights, or those in the file `weights`, strictly matched to the card's network.

    With `new_classes` the classifier is replaced by one drawn from `seed`.
    """
    record = load_card(card)
    path = fetch(record, progress=progress) if weights is None else Path(weights)
    topology = record.topology if new_classes is None else replace(record.topology, classes=new_classes)
    video = record.network.architecture == "tsm"
    return match(formats.read(path), str(path), topology, video=video, new_head_seed=seed if new_classes else None)
