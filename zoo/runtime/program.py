"""A model as an inference program on disk."""

from pathlib import Path

from checkpoints.card import Card
from checkpoints.weights import Weights
from serving.devices import CPU
from serving.paddle_import import import_paddle
from zoo.models.loading import build
from zoo.runtime.modes import static_graph

INPUT, OUTPUT = "input", "logits"


def save_program(card: Card, weights: Weights, folder: Path, *, every_layer: bool = False) -> list[str]:
    """Write model.pdmodel or model.json, as this Paddle's mode has it, and model.pdiparams.

    Returns the names of the layers whose outputs the program gives.
    """
    paddle = import_paddle()
    program = paddle.static.Program()
    with static_graph(paddle.static.Scope(), program):
        model = build(card, weights, CPU)
        batch = paddle.static.data(INPUT, [-1, *card.recipe.shape], "float32")
        outputs = dict(model.layers(batch)) if every_layer else {"fc": model(batch)}
        executor = paddle.static.Executor(paddle.CPUPlace())
        paddle.static.save_inference_model(
            str(folder / "model"), [batch], list(outputs.values()), executor, program=program
        )
    return list(outputs)
