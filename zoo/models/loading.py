"""From a card to a Paddle model that holds its weights."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from checkpoints import formats
from checkpoints.card import DEFAULT_CARD, Card, load_card
from checkpoints.errors import ZooError
from checkpoints.loading import load_weights
from checkpoints.progress import Progress, silent
from checkpoints.weights import Weights
from serving.devices import Device, find_device
from serving.paddle_import import import_paddle

if TYPE_CHECKING:
    from zoo.models.resnet import ResNet, Settings


def load(
    card: str | Path | Card = DEFAULT_CARD,
    *,
    weights: str | Path | None = None,
    new_classes: int | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: Progress = silent,
) -> "ResNet":
    """Build a card's model as a Paddle layer, with its weights, in evaluation mode.

    In a static graph the parameters join the current main program and their values the current scope,
    so there is no start-up program to run. Models of the same names need a program and a scope each.

    Args:
        card: A built-in card's name, the path of a card, or a Card.
        weights: A checkpoint to use in place of the card's own.
        new_classes: Give the model a new classifier for so many classes. All else still loads strictly.
        seed: From which the new classifier is drawn.
        device: Such as "cpu" or "gpu:0". By default a GPU if there is one.
        progress: Hears of the download.

    Returns:
        A layer from prepared pictures [N, 3, H, W], or clips [N, frames, 3, H, W], to logits [N, classes]. It has
        its checkpoint's state-dict keys and parameter names, and its `notes` say what loading set aside or replaced.

    Raises:
        ZooError: The card or the device cannot be used, the weights cannot be fetched or do not fit the card's
            network, or `new_classes` is below 1.
    """
    card = load_card(card)
    if new_classes is not None and new_classes < 1:
        raise ZooError(f"new_classes must be at least 1, not {new_classes}")
    loaded = load_weights(card, weights, new_classes=new_classes, seed=seed, progress=progress)
    for note in loaded.notes:
        logging.getLogger(__name__).info("%s: %s", card.name, note)
    return build(card, loaded, find_device(device))


def save(model: "ResNet", path: str | Path, *, format: str | None = None) -> None:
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
    formats.write(model.snapshot().checkpoint(), path, format)


def build(
    card: Card, weights: Weights, device: Device, settings: "Settings | None" = None, layout: str = "NCHW"
) -> "ResNet":
    """The card's network with `weights` in it, in evaluation mode and in whichever graph mode is current."""
    paddle = import_paddle()
    if paddle.in_dynamic_mode():
        paddle.set_device(device.paddle_name)
        model = _network(card, weights, settings, layout)
    else:
        # The initialisers go to a program that nobody runs, or they would wipe the weights.
        with paddle.static.program_guard(paddle.static.default_main_program(), paddle.static.Program()):
            model = _network(card, weights, settings, layout)
    model.assign(weights, device.place())
    model.eval()
    return model


def _network(card: Card, weights: Weights, settings: "Settings | None", layout: str) -> "ResNet":
    # These import Paddle, which must wait until the device and the graph mode are chosen.
    from zoo.models.resnet import ResNet
    from zoo.models.tsm import TSM

    if card.recipe.frames is None:
        return ResNet(weights, card.network.feature_scale, settings, layout)
    return TSM(weights, card.recipe.frames, card.network.feature_scale, settings, layout, card.network.shift)
