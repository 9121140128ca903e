"""The loss and the optimizer, which every graph mode shares."""

import math
from fnmatch import fnmatchcase
from typing import Any

from checkpoints.topology import FC_BIAS, FC_WEIGHT
from serving.paddle_import import import_paddle
from zoo.training.recipe import TrainingRecipe


def smoothed_loss(logits: Any, labels: Any, smoothing: float) -> Any:
    """Written with `mean`, because Paddle 3.3's legacy mode has lost `sum`."""
    paddle, classes = import_paddle(), logits.shape[1]
    targets = paddle.nn.functional.one_hot(labels, classes) * (1 - smoothing) + smoothing / classes
    return paddle.mean(targets * paddle.nn.functional.log_softmax(logits.astype("float32"))) * -float(classes)


def parameter_settings(recipe: TrainingRecipe, name: str) -> dict[str, Any]:
    """The ParamAttr of a parameter, by its fluid name."""
    decays = recipe.weight_decay and name.endswith(("_weights", FC_WEIGHT))
    return {
        "learning_rate": recipe.head_rate or 1.0 if name in (FC_WEIGHT, FC_BIAS) else 1.0,
        "regularizer": import_paddle().regularizer.L2Decay(recipe.weight_decay) if decays else None,
        "need_clip": not any(fnmatchcase(name, pattern) for pattern in recipe.unclipped),
    }


def momentum(recipe: TrainingRecipe, parameters: list[Any]) -> tuple[Any, Any]:
    """The optimizer, and its schedule."""
    paddle, clip = import_paddle(), None
    if recipe.clip_norm:
        clip = paddle.nn.ClipGradByNorm(recipe.clip_norm)
    elif recipe.clip_global_norm:
        clip = _global_norm_clip(recipe.clip_global_norm)
    schedule = paddle.optimizer.lr.LambdaDecay(1.0, recipe.rate)
    return paddle.optimizer.Momentum(schedule, recipe.momentum, parameters, grad_clip=clip), schedule


def _global_norm_clip(limit: float) -> Any:
    paddle = import_paddle()

    class Clip(paddle.nn.ClipGradByGlobalNorm):  # type: ignore[misc, name-defined]
        def _static_clip(self, pairs: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
            """For legacy programs only. Paddle's own needs `sqrt` and `sum`, which that mode lost in 3.3."""
            squares = [paddle.mean(g * g) * float(math.prod(g.shape)) for p, g in pairs if p.need_clip]
            if not squares:
                return pairs
            scale = limit * paddle.clip(paddle.add_n(squares), min=limit**2) ** -0.5
            return [(p, g * scale if p.need_clip else g) for p, g in pairs]

    return Clip(limit)
