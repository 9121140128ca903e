"""What every kind of model gives the jobs, and what one with layers gives besides."""

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from checkpoints import formats
from checkpoints.blueprint import Blueprint
from checkpoints.card import Card
from checkpoints.download import digest, local_path
from checkpoints.progress import Progress, silent
from checkpoints.weights import Weights
from serving.devices import Device
from serving.paddle_import import import_paddle
from serving.scores import LOGITS

if TYPE_CHECKING:
    from zoo.models.classifier import Classifier


class ModelSource(ABC):
    def __init__(self, card: Card) -> None:
        self.card = card

    @abstractmethod
    def load_weights(self, path: str | Path | None = None, *, progress: Progress = silent) -> Weights:
        """The card's own, or those at `path`, strictly checked against the network."""

    @abstractmethod
    def weights_to_time(self) -> Weights:
        """Any that take as long to run as the real ones. They need no download if the kind of model allows."""

    @abstractmethod
    def count_parameters(self, weights: Weights) -> int: ...

    @abstractmethod
    def write_export(self, weights: Weights, folder: Path) -> None:
        """Write an inference program. A classifier's takes `input`, and gives `logits` and then `probabilities`."""

    def write_export_of_layers(self, weights: Weights, folder: Path) -> list[str]:
        """Write one whose first outputs are those of the layers that can be seen, and return their names."""
        self.write_export(weights, folder)
        return [LOGITS]

    def digest(self, path: Path) -> str:
        """Of the weights at `path`."""
        return digest(path)

    def count_stored_values(self) -> int:
        """Without Paddle and without a download; 0 if it takes either."""
        path = local_path(self.card.source)
        return sum(map(math.prod, formats.read(path).shapes.values())) if path.exists() else 0


class LayerSource(ModelSource):
    takes_training_options = True
    """Whether a training recipe may add dropout to it and choose its layout."""

    @property
    @abstractmethod
    def blueprint(self) -> Blueprint: ...

    @abstractmethod
    def load_weights(
        self,
        path: str | Path | None = None,
        *,
        progress: Progress = silent,
        new_classes: int | None = None,
        seed: int = 0,
    ) -> Weights:
        """With `new_classes` the classifier is replaced by one drawn from `seed`."""

    @abstractmethod
    def fresh_weights(self, seed: int) -> Weights:
        """To train from scratch."""

    @abstractmethod
    def _new_layer(self, weights: Weights, layout: str) -> "Classifier":
        """With the names of `weights`, and not yet their values."""

    def weights_to_time(self) -> Weights:
        return self.fresh_weights(0)

    def count_parameters(self, weights: Weights) -> int:
        return self.blueprint.holding(weights.tensors).parameter_count

    def in_a_static_graph(self) -> AbstractContextManager[None]:
        """To be entered before a static graph in which the layer is built or run. It explains a user's failures."""
        return nullcontext()

    def layer(self, weights: Weights, device: Device, layout: str = "NCHW") -> "Classifier":
        """The network with `weights` in it, in evaluation mode and in whichever graph mode is current."""
        paddle = import_paddle()
        # A fresh name space lets a second model take the same parameter names.
        with paddle.utils.unique_name.guard():
            if paddle.in_dynamic_mode():
                paddle.set_device(device.paddle_name)
                model = self._new_layer(weights, layout)
            else:
                # The initialisers go to a program that nobody runs, or they would wipe the weights.
                with paddle.static.program_guard(paddle.static.default_main_program(), paddle.static.Program()):
                    model = self._new_layer(weights, layout)
        model.assign(weights, device.place())
        model.eval()
        return model
