"""A built-in architecture as a model's source."""

import math
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from checkpoints.blueprint import Blueprint
from checkpoints.loading import load_weights
from checkpoints.progress import Progress, silent
from checkpoints.weights import Weights, fresh_weights
from serving.devices import CPU
from serving.paddle_import import import_paddle
from serving.programs import write_names
from serving.scores import INPUT, LOGITS, PROBABILITIES
from zoo.core.modes import static_graph
from zoo.models.sources.interface import LayerSource

if TYPE_CHECKING:
    from zoo.models.classifier import Classifier

Outputs = Callable[["Classifier", Any], dict[str, Any]]
"""From a model and its input to a program's outputs by name."""


class BuiltInSource(LayerSource):
    @property
    def blueprint(self) -> Blueprint:
        return self.card.topology

    def load_weights(
        self,
        path: str | Path | None = None,
        *,
        progress: Progress = silent,
        new_classes: int | None = None,
        seed: int = 0,
    ) -> Weights:
        return load_weights(self.card, path, new_classes=new_classes, seed=seed, progress=progress)

    def fresh_weights(self, seed: int) -> Weights:
        return fresh_weights(self.blueprint, seed, self.card.scheme)

    def count_stored_values(self) -> int:
        return sum(map(math.prod, self.blueprint.shapes.values()))

    def write_export(self, weights: Weights, folder: Path, *, as_trained: bool = False) -> None:
        """`as_trained` keeps the operators of the eager model, where the predictor has faster ones."""
        self._write(weights, folder, _logits_and_probabilities, as_trained)

    def write_export_of_layers(self, weights: Weights, folder: Path) -> list[str]:
        return self._write(weights, folder, lambda model, batch: dict(model.layers(batch)), as_trained=False)

    def _new_layer(self, weights: Weights, layout: str) -> "Classifier":
        assert self.card.network.built_in
        # Its module imports Paddle, which must wait until the device and the graph mode are chosen.
        kind: Callable[..., Classifier] = pkgutil.resolve_name(self.card.network.built_in.layer)
        return kind(self.card, weights, layout)

    def _write(self, weights: Weights, folder: Path, outputs_of: Outputs, as_trained: bool) -> list[str]:
        """As model.pdmodel or model.json, whichever this Paddle's mode has, and model.pdiparams."""
        paddle = import_paddle()
        program = paddle.static.Program()
        with static_graph(paddle.static.Scope(), program):
            model = self.layer(weights, CPU)
            if not as_trained:
                model.prepare_for_predictor()
            batch = paddle.static.data(INPUT, [-1, *self.card.recipe.shape], "float32")
            outputs = outputs_of(model, batch)
            executor = paddle.static.Executor(paddle.CPUPlace())
            paddle.static.save_inference_model(
                str(folder / "model"), [batch], list(outputs.values()), executor, program=program
            )
        write_names(folder, [INPUT], list(outputs))
        return list(outputs)


def _logits_and_probabilities(model: "Classifier", batch: Any) -> dict[str, Any]:
    logits = model(batch)
    return {LOGITS: logits, PROBABILITIES: import_paddle().nn.functional.softmax(logits)}
