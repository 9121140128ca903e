"""A model as an inference program on disk."""

from pathlib import Path

from checkpoints.card import Card
from checkpoints.weights import Weights
from serving.devices import CPU
from serving.paddle_import import import_paddle
from serving.programs import write_names
from zoo.core.modes import static_graph
from zoo.models.loading import build

INPUT, LOGITS, PROBABILITIES = "input", "logits", "probabilities"


def save_program(
    card: Card, weights: Weights, folder: Path, *, every_layer: bool = False, plain_shift: bool = False
) -> list[str]:
    """Write model.pdmodel or model.json, as this Paddle's mode has it, and model.pdiparams.

    Returns the names of the outputs: the logits and the probabilities, or else every layer's.
    """
    paddle = import_paddle()
    program = paddle.static.Program()
    with static_graph(paddle.static.Scope(), program):
        model = build(card, weights, CPU)
        if (card.recipe.frames or 1) > 1:
            model.shift_by_parts = not plain_shift
        batch = paddle.static.data(INPUT, [-1, *card.recipe.shape], "float32")
        outputs = dict(model.layers(batch))
        if not every_layer:
            outputs = {LOGITS: outputs["fc"], PROBABILITIES: paddle.nn.functional.softmax(outputs["fc"])}
        executor = paddle.static.Executor(paddle.CPUPlace())
        paddle.static.save_inference_model(
            str(folder / "model"), [batch], list(outputs.values()), executor, program=program
        )
    write_names(folder, [INPUT], list(outputs))
    return list(outputs)
