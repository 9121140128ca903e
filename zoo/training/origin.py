"""What a training run started from, so that only the same job resumes it."""

import hashlib
from pathlib import Path

from checkpoints import formats
from checkpoints.card import Card, Network
from checkpoints.download import local_path
from checkpoints.recipe import Recipe
from checkpoints.records import Record


class Origin(Record):
    card: tuple[str, Network, Recipe, str | tuple[str, ...]]
    """Its name, network, recipe and classes."""
    weights: str | None
    """A digest of the first weights. None for random ones, and for a card's own that are not on this machine."""
    weights_were_named: bool
    """Whether they came from --weights."""

    @classmethod
    def of(cls, card: Card, weights: Path | None, from_scratch: bool) -> "Origin":
        own = local_path(card.source)
        path = weights or (own if own.exists() and not from_scratch else None)
        return cls(
            card=(card.name, card.network, card.recipe, card.classes),
            weights=_digest_of_tensors(path) if path else None,
            weights_were_named=weights is not None,
        )

    def has_other_weights(self, now: "Origin") -> bool:
        """Weights that are not named again are the run's own, like any setting that is left out."""
        if now.weights_were_named:
            return now.weights != self.weights
        return not self.weights_were_named and now.weights not in (None, self.weights)


def _digest_of_tensors(path: Path) -> str:
    checksum = hashlib.sha256()
    for _, tensor in sorted(formats.read(path).tensors.items()):
        checksum.update(tensor.tobytes())
    return checksum.hexdigest()
