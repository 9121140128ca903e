"""A model's source: a built-in architecture, an inference export or a factory. Jobs know models only through it."""

from checkpoints.card import Card
from checkpoints.errors import ZooError
from checkpoints.network import EXPORT, FACTORY
from zoo.models.sources.built_in import BuiltInSource
from zoo.models.sources.export import ExportSource
from zoo.models.sources.factory import FactorySource
from zoo.models.sources.interface import LayerSource as LayerSource
from zoo.models.sources.interface import ModelSource as ModelSource


def source_of(card: Card) -> ModelSource:
    """Imports no Paddle yet. A factory that the user has not trusted is refused here."""
    if card.network.architecture == EXPORT:
        return ExportSource(card)
    return FactorySource(card) if card.network.architecture == FACTORY else BuiltInSource(card)


def has_layers(card: Card) -> bool:
    """Whether the model also runs eagerly, and trains."""
    return isinstance(source_of(card), LayerSource)


def layer_source_of(card: Card, purpose: str = "be trained") -> LayerSource:
    source = source_of(card)
    if not isinstance(source, LayerSource):
        raise ZooError(
            f"{card.name} is an inference export, which has no layers and cannot {purpose}: "
            'for that, give its weights a card with a built-in architecture or architecture = "factory"'
        )
    return source
