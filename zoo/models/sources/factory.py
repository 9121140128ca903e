"""A function that returns a paddle.nn.Layer as a model's source."""

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from checkpoints import formats
from checkpoints.card import Card
from checkpoints.checkpoint import Checkpoint
from checkpoints.errors import CardError
from checkpoints.loading import fetch, with_classes
from checkpoints.matching import match
from checkpoints.progress import Progress, silent
from checkpoints.trust import require_trust
from checkpoints.weights import Weights
from serving.devices import CPU
from serving.paddle_import import import_paddle
from serving.programs import write_scores
from serving.scores import INPUT, Scores
from zoo.core.modes import dynamic_graph
from zoo.models.sources.interface import LayerSource

if TYPE_CHECKING:
    from zoo.models.classifier import Classifier
    from zoo.models.factory import FactoryBlueprint

_TRIED: dict[tuple[str, int, tuple[int, ...]], "FactoryBlueprint"] = {}
"""A trial builds and runs the layer, so each process makes one for a network, its classes and its input."""


class FactorySource(LayerSource):
    takes_training_options = False

    def __init__(self, card: Card) -> None:
        require_trust(card.network)
        super().__init__(card)

    @property
    def blueprint(self) -> "FactoryBlueprint":
        paddle = import_paddle()
        from zoo.models.factory import try_factory

        key = (self.card.network.model_dump_json(), len(self.card.class_table), self.card.recipe.shape)
        if key not in _TRIED:
            with dynamic_graph(), paddle.utils.unique_name.guard():
                _TRIED[key] = try_factory(self.card)
        return _TRIED[key]

    def load_weights(
        self,
        path: str | Path | None = None,
        *,
        progress: Progress = silent,
        new_classes: int | None = None,
        seed: int = 0,
    ) -> Weights:
        blueprint = FactorySource(with_classes(self.card, new_classes)).blueprint
        if new_classes and not blueprint.head:
            raise CardError(f"{blueprint.title} does not end in a Linear or a Conv2D, so it can get no new classifier")
        path = fetch(self.card, progress=progress) if path is None else Path(path)
        checkpoint = formats.read(path)
        if blueprint.fits_both_ways(checkpoint.shapes) and self._is_from_pytorch(checkpoint, path):
            checkpoint = _with_matrices_transposed(checkpoint, blueprint)
        weights = match(checkpoint, str(path), blueprint, new_head_seed=seed if new_classes else None)
        notes = [*weights.notes]
        if blueprint.scores == "probabilities":
            notes.append("the layer gives probabilities, so its logits here are their logarithms")
        own_keys = {key: key for key in blueprint.slots}
        return replace(weights, keys=own_keys, parameter_names=blueprint.parameter_names, notes=tuple(notes))

    def fresh_weights(self, seed: int) -> Weights:
        """By the layer's own initialisers."""
        paddle = import_paddle()
        from zoo.models.factory import fit_head
        from zoo.models.factory_code import call_factory

        blueprint = self.blueprint
        with dynamic_graph(), paddle.utils.unique_name.guard():
            paddle.seed(seed)
            layer = call_factory(self.card.network)
            fit_head(layer, blueprint.head_path, blueprint.classes)
            tensors = {key: tensor.numpy() for key, tensor in layer.state_dict().items()}
        return Weights(tensors, blueprint.schemes[0].name, {key: key for key in tensors}, blueprint.parameter_names)

    def write_export(self, weights: Weights, folder: Path) -> None:
        """Through paddle.jit, which follows Python's control flow, as the layer's own author would export it."""
        paddle = import_paddle()
        from zoo.models.factory_code import users_code

        spec = paddle.static.InputSpec([-1, *self.card.recipe.shape], "float32", INPUT)
        with dynamic_graph():
            device = paddle.get_device()
            layer = self.layer(weights, CPU).for_users()
            with users_code(f"paddle.jit.save on the layer of {self.card.network.factory}"):
                paddle.jit.save(layer, str(folder / "model"), [spec])
            paddle.set_device(device)
        write_scores(folder, Scores(output=0, kind=self.blueprint.scores))

    def in_a_static_graph(self) -> AbstractContextManager[None]:
        _ = self.blueprint  # its trial is eager
        from zoo.models.factory_code import users_code

        return users_code(f"in a static graph, the layer of {self.card.network.factory}")

    def _is_from_pytorch(self, checkpoint: Checkpoint, path: Path) -> bool:
        """For a file whose keys and shapes do not say. Both frameworks write safetensors."""
        if not checkpoint.format.startswith("safetensors"):
            return checkpoint.format.startswith("pytorch")
        if self.card.scheme not in ("own", "pytorch"):
            raise CardError(
                f"the linear weights in {path} are square, so they may be Paddle's or PyTorch's, which are transposed: "
                'give the card scheme = "own" or scheme = "pytorch"'
            )
        return self.card.scheme == "pytorch"

    def _new_layer(self, weights: Weights, layout: str) -> "Classifier":
        from zoo.models.factory import FactoryClassifier

        return FactoryClassifier(self.card, self.blueprint, weights)


def _with_matrices_transposed(checkpoint: Checkpoint, blueprint: "FactoryBlueprint") -> Checkpoint:
    known = {key: tensor for key, tensor in checkpoint.tensors.items() if key in blueprint.slots}
    return replace(checkpoint, tensors=checkpoint.tensors | blueprint.from_scheme(known, blueprint.scheme("pytorch")))
