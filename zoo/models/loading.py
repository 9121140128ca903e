"""From a card to a Paddle model that holds its weights."""

import logging
from contextlib import ExitStack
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
    """A card's model in evaluation mode, with its checkpoint's state-dict keys and parameter names.

    In a static graph the parameters join the current main program and their values the current scope,
    so there is no start-up program to run. Models of the same names need a program and a scope each.

    With `new_classes` the classifier is drawn afresh from `seed`; all else still loads strictly.
    """
    record = load_card(card)
    if new_classes is not None and new_classes < 1:
        raise ZooError(f"new_classes must be at least 1, not {new_classes}")
    loaded = load_weights(record, weights, new_classes=new_classes, seed=seed, progress=progress)
    for note in loaded.notes:
        logging.getLogger(__name__).info("%s: %s", record.name, note)
    return build(record, loaded, find_device(device))


def save(model: "ResNet", path: str | Path, *, format: str | None = None) -> None:
    """Write a model's present weights under the names that it was loaded with, in any graph mode."""
    formats.write(model.snapshot().checkpoint(), path, format)


def build(
    card: Card, weights: Weights, device: Device, settings: "Settings | None" = None, layout: str = "NCHW"
) -> "ResNet":
    paddle = import_paddle()
    from zoo.models.resnet import ResNet
    from zoo.models.tsm import TSM

    with ExitStack() as context:
        if paddle.in_dynamic_mode():
            paddle.set_device(device.paddle_name)
        else:
            # The initialisers go to a program that nobody runs, or they would wipe the weights.
            main = paddle.static.default_main_program()
            context.enter_context(paddle.static.program_guard(main, paddle.static.Program()))
        frames, scale = card.recipe.frames, card.network.feature_scale
        if frames is None:
            model = ResNet(weights, scale, settings, layout)
        else:
            model = TSM(weights, frames, scale, settings, layout, card.network.shift)
    model.assign(weights, device.place())
    model.eval()
    return model
