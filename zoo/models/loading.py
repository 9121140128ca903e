"""From a card to a Paddle model that holds its weights."""

import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from checkpoints import formats
from checkpoints.card import DEFAULT_CARD, Card, load_card
from checkpoints.checkpoint import Checkpoint
from checkpoints.errors import ZooError
from checkpoints.loading import with_classes
from checkpoints.progress import Progress, silent
from checkpoints.weights import Weights
from serving.devices import find_device
from serving.paddle_import import import_paddle
from zoo.models.sources import layer_source_of

if TYPE_CHECKING:
    from zoo.models.resnet import ResNet

_AUTOMATIC_NAME = re.compile(r"(?P<kind>[a-z_0-9]+)_(?P<number>\d{1,5})\.[wb]_\d+")


def load(
    card: str | Path | Card = DEFAULT_CARD,
    *,
    weights: str | Path | None = None,
    new_classes: int | None = None,
    seed: int = 0,
    device: str | None = None,
    trust_code: bool = False,
    progress: Progress = silent,
) -> "ResNet | Any":
    """Build a card's model as a Paddle layer, with its weights, in evaluation mode.

    In a static graph the parameters join the current main program and their values the current scope,
    so there is no start-up program to run. Models of the same names need a program and a scope each.

    Args:
        card: A built-in card's name, the path of a card, or a Card.
        weights: A checkpoint to use in place of the card's own.
        new_classes: Give the model a new classifier for so many classes. All else still loads strictly.
        seed: From which the new classifier is drawn.
        device: Such as "cpu" or "gpu:0". By default a GPU if there is one.
        trust_code: Let the card's factory run, as `load_card` does.
        progress: Hears of the download.

    Returns:
        A layer from prepared pictures [N, 3, H, W], or clips [N, frames, 3, H, W], to logits [N, classes]. A built-in
        architecture's has its checkpoint's state-dict keys and parameter names, and its `notes` say what loading
        set aside or replaced. A factory's is just what the factory made.

    Raises:
        ZooError: The card or the device cannot be used, the weights cannot be fetched or do not fit the card's
            network, the model is an inference export, or `new_classes` is below 1.
    """
    card = load_card(card, trust_code=trust_code)
    if new_classes is not None and new_classes < 1:
        raise ZooError(f"new_classes must be at least 1, not {new_classes}")
    source = layer_source_of(card, "be loaded as one")
    target = find_device(device)
    loaded = source.load_weights(weights, new_classes=new_classes, seed=seed, progress=progress)
    for note in loaded.notes:
        logging.getLogger(__name__).info("%s: %s", card.name, note)
    model = layer_source_of(with_classes(card, new_classes)).layer(loaded, target)
    _reserve_names(loaded)
    return model.for_users()


def _reserve_names(weights: Weights) -> None:
    """A sublayer that the user adds must not get one of the model's names: an optimizer tells parameters by them."""
    generate = import_paddle().utils.unique_name.generate
    highest: dict[str, int] = {}
    for name in filter(None, map(_AUTOMATIC_NAME.fullmatch, weights.parameter_names.values())):
        highest[name["kind"]] = max(highest.get(name["kind"], 0), int(name["number"]))
    for kind, number in highest.items():
        while int(generate(kind).rpartition("_")[2]) < number:
            pass


def save(model: Any, path: str | Path, *, format: str | None = None) -> None:
    """Write a model's present weights under the names that it was loaded with, in any graph mode.

    Args:
        model: A layer from `load`.
        path: The file or folder to write. It appears whole or not at all.
        format: "pdparams", "safetensors", "combined" or "folder". By default the name of `path` decides.

    Returns:
        Nothing.

    Raises:
        ZooError: The format is unknown, or cannot be told from `path`.
        OSError: `path` cannot be written.
    """
    formats.write(_checkpoint_of(model), path, format)


def _checkpoint_of(model: Any) -> Checkpoint:
    paddle = import_paddle()
    from zoo.models.classifier import Classifier, value_of

    if isinstance(model, Classifier):
        return model.snapshot().checkpoint()
    state = model.state_dict()
    scope = None if paddle.in_dynamic_mode() else paddle.static.global_scope()
    tensors = {key: value_of(tensor, scope) for key, tensor in state.items()}
    return Checkpoint("memory", tensors, {key: tensor.name for key, tensor in state.items()})
