"""From a card to a Paddle model that holds its weights."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from checkpoints.card import DEFAULT_CARD, Card, load_card
from checkpoints.loading import load_weights
from checkpoints.progress import Progress, silent
from checkpoints.weights import Weights
from serving.devices import Device, find_device
from serving.paddle_import import import_paddle

if TYPE_CHECKING:
    from zoo.models.resnet import ResNet


def load(
    card: str | Path | Card = DEFAULT_CARD,
    *,
    weights: str | Path | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> "ResNet":
    """A card's model in evaluation mode, with its checkpoint's state-dict keys and parameter names.

    In a static graph the parameters join the current main program and their values the current scope,
    so there is no start-up program to run. Models of the same names need a program and a scope each.
    """
    record = load_card(card)
    return build(record, load_weights(record, weights, progress=progress), find_device(device))


def build(card: Card, weights: Weights, device: Device) -> "ResNet":
    paddle = import_paddle()
    from zoo.models.resnet import ResNet

    with ExitStack() as context:
        if paddle.in_dynamic_mode():
            paddle.set_device(str(device))
        else:
            # The initialisers go to a program that nobody runs, or they would wipe the weights.
            main = paddle.static.default_main_program()
            context.enter_context(paddle.static.program_guard(main, paddle.static.Program()))
        model = ResNet(weights, card.network.feature_scale)
    model.assign(weights, device.place())
    model.eval()
    return model
