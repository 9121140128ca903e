"""The loss and the optimizer, which every graph mode shares."""

import math
from fnmatch import fnmatchcase
from typing import Any

from checkpoints.blueprint import Slot
from serving.paddle_import import import_paddle
from zoo.training.recipe import TrainingRecipe


def smoothed_loss(logits: Any, labels: Any, smoothing: float) -> Any:
    """Cross-entropy against smoothed labels. Written with `mean`, because Paddle 3.3's legacy mode has lost `sum`."""
    paddle = import_paddle()
    classes = logits.shape[1]
    targets = paddle.nn.functional.one_hot(labels, classes) * (1 - smoothing) + smoothing / classes
    log_probabilities = paddle.nn.functional.log_softmax(logits.astype("float32"))
    return paddle.mean(targets * log_probabilities) * -float(classes)


def set_up_parameter(parameter: Any, name: str, slot: Slot, recipe: TrainingRecipe) -> None:
    """Give it what a ParamAttr would: its rate, its decay and its clipping. `name` is the canonical one."""
    if recipe.head_rate and slot.in_head:
        parameter.optimize_attr = {"learning_rate": recipe.head_rate}
    decays = recipe.weight_decay and slot.decays
    parameter.regularizer = import_paddle().regularizer.L2Decay(recipe.weight_decay) if decays else None
    parameter.need_clip = not any(fnmatchcase(name, pattern) for pattern in recipe.unclipped)


def make_optimizer(recipe: TrainingRecipe, parameters: list[Any]) -> tuple[Any, Any]:
    """Gradient descent with momentum, and the schedule of its learning rate."""
    paddle = import_paddle()
    clip = None
    if recipe.clip_norm:
        clip = paddle.nn.ClipGradByNorm(recipe.clip_norm)
    elif recipe.clip_global_norm:
        clip = _global_norm_clip(recipe.clip_global_norm)
    schedule = paddle.optimizer.lr.LambdaDecay(1.0, recipe.rate)
    optimizer = paddle.optimizer.Momentum(schedule, recipe.momentum, parameters, grad_clip=clip)
    return optimizer, schedule


def velocity_name(parameter_name: str) -> str:
    """What the optimizer calls a parameter's velocity, in a fresh name space."""
    return f"{parameter_name}_velocity_0"


def _global_norm_clip(limit: float) -> Any:
    paddle = import_paddle()

    class Clip(paddle.nn.ClipGradByGlobalNorm):  # type: ignore[misc, name-defined]
        def _static_clip(self, pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
            """For legacy programs only. Paddle's own needs `sqrt` and `sum`, which that mode lost in 3.3."""
            gradients = [gradient for parameter, gradient in pairs if parameter.need_clip]
            if not gradients:
                return pairs
            squares = [paddle.mean(gradient * gradient) * float(math.prod(gradient.shape)) for gradient in gradients]
            squared_norm = paddle.add_n(squares)
            scale = limit * paddle.clip(squared_norm, min=limit**2) ** -0.5
            return [(parameter, gradient * scale if parameter.need_clip else gradient) for parameter, gradient in pairs]

    return Clip(limit)
