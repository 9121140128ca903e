"""From a card to its checked weights."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from checkpoints import formats
from checkpoints.card import Card, load_card
from checkpoints.download import download
from checkpoints.errors import CheckpointError, DownloadError
from checkpoints.formats.blobs import Blob
from checkpoints.matching import match
from checkpoints.network import EXPORT
from checkpoints.progress import Progress, silent
from checkpoints.weights import Weights


def fetch(card: str | Path | Card, *, progress: Progress = silent) -> Path:
    """Download a card's weights into the cache, unless they are there, and return their path.

    A download enters the cache only if its checksum fits or, where the card has none, its names and shapes.
    A cached file costs no request; one that is damaged is downloaded again.

    Args:
        card: A built-in card's name, the path of a card file or of a folder with `card.toml`, or a `Card`.
        progress: Called with a description, the bytes so far and the total (None while unknown).

    Returns:
        The file under `ZOO_CACHE`, or for a card with local weights, the path that it names.

    Raises:
        CardError: The card is unknown or malformed.
        DownloadError: The weights cannot be downloaded whole, or are not those that the card describes.
    """
    card = load_card(card)
    return download(card.source, partial(_check_download, card), progress)


def load_weights(
    card: str | Path | Card,
    weights: str | Path | None = None,
    *,
    new_classes: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Weights:
    """The weights of a card of a built-in architecture, or those in the file `weights`, strictly matched to it.

    With `new_classes` the classifier is replaced by one drawn from `seed`. It needs no Paddle. For a card of any
    kind, there is `zoo.models.sources.source_of`.
    """
    card = load_card(card)
    path = fetch(card, progress=progress) if weights is None else Path(weights)
    blueprint = with_classes(card, new_classes).topology
    weights_found = match(formats.read(path), str(path), blueprint, new_head_seed=seed if new_classes else None)
    if blueprint.scheme(weights_found.scheme).made_for_video and not card.recipe.is_video:
        note = (
            f"{path} has the names of {weights_found.scheme}, a toolkit for video, and {card.name} runs it on single "
            "pictures: the weights of a video network need a video card"
        )
        return replace(weights_found, notes=(*weights_found.notes, note))
    return weights_found


def with_classes(card: Card, count: int | None) -> Card:
    """For a new classifier, whose classes have no names yet."""
    return card if count is None else card.model_copy(update={"classes": tuple(map(str, range(count)))})


def _check_download(card: Card, file: Path) -> None:
    """Refuse a file that is not the card's network. The error names its address, since the file is then deleted.

    A factory's tensors are not known until its code runs, so there any checkpoint will do.
    """
    origin = f"the download from {card.source.url or card.source.hub}"
    try:
        checkpoint = formats.read_blob(Blob(origin, file))
        if card.network.built_in:
            match(checkpoint, origin, card.topology)
        elif card.network.architecture == EXPORT and checkpoint.program is None:
            raise CheckpointError(f"{origin} holds weights alone, and an export has a program too")
    except CheckpointError as error:
        raise DownloadError(str(error)) from None
