"""A factory's layer: what a trial shows of its tensors and its head, and the layer as a Classifier."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import paddle
from paddle import nn

from checkpoints.blueprint import Blueprint, Names, Role, Scheme, Slot
from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.errors import CardError
from checkpoints.recognition import Shapes
from checkpoints.weights import Weights
from serving.scores import LEAST_PROBABILITY, Kind, kind_of
from zoo.models.classifier import Classifier, Tensor
from zoo.models.factory_code import call_factory, users_code

_ROLES: dict[str, Role] = {"_mean": "mean", "_variance": "variance", "bias": "offset"}
_TORCH_LEAVES = {"_mean": "running_mean", "_variance": "running_var"}
_HEADS = (nn.Linear, nn.Conv2D)


@dataclass(frozen=True, kw_only=True)
class FactoryBlueprint(Blueprint):
    """The canonical names are the keys of the layer's own state dict."""

    title: str
    classes: int
    own_slots: dict[str, Slot]
    parameter_names: Names
    head_path: str | None
    """That of the last layer with parameters, if it is a linear layer or a convolution that gives the scores."""
    scores: Kind
    training_scores: Kind | CardError
    """Many layers add their softmax only in evaluation. An error if training mode fails, which only training minds."""

    @property
    def slots(self) -> dict[str, Slot]:
        return self.own_slots

    @property
    def schemes(self) -> Sequence[Scheme]:
        return _OWN_SCHEME, _TORCH_SCHEME

    def fits_both_ways(self, shapes: Shapes) -> bool:
        """Without batch norm PyTorch's keys are Paddle's, and a square matrix does not show that it is transposed."""
        held = {name: slot for name, slot in self.slots.items() if name in shapes}
        matrices = [shapes[name] for name, slot in held.items() if slot.role == "matrix"]
        has_norm = any(slot.is_statistic for slot in self.slots.values())
        return not has_norm and bool(matrices) and all(shape == shape[::-1] for shape in matrices)


def _torch_key(key: str) -> str:
    path, dot, leaf = key.rpartition(".")
    return path + dot + _TORCH_LEAVES.get(leaf, leaf)


_OWN_SCHEME = Scheme("own", lambda plan: {key: key for key in plan.slots}, lambda plan: plan.parameter_names)
_TORCH_SCHEME = Scheme("pytorch", lambda plan: {key: _torch_key(key) for key in plan.slots}, None)


class FactoryClassifier(Classifier):
    def __init__(self, card: Card, blueprint: FactoryBlueprint, weights: Weights) -> None:
        super().__init__(weights)
        self.network = call_factory(card.network)
        self._replaced = fit_head(self.network, blueprint.head_path, blueprint.classes)
        self._blueprint = blueprint
        self.canonical_names = {f"network.{key}": key for key in blueprint.slots}
        self.watched = {f"network.{name}": name for name, _ in self.network.named_children()}

    def forward(self, x: Tensor, keep: Tensor | None = None) -> Tensor:
        kind = self._blueprint.training_scores if self.training else self._blueprint.scores
        if isinstance(kind, CardError):
            raise CardError(f"in training mode, {kind}")
        scores = self.network(x)
        if len(scores.shape) > 2:
            scores = scores.flatten(1)
        return paddle.log(paddle.clip(scores, min=LEAST_PROBABILITY)) if kind == "probabilities" else scores

    def assign(self, weights: Weights, place: Any) -> None:
        super().assign(weights, place)
        if self._scope is not None:  # a static program still holds the parameters of a head that was replaced
            for unused in self._replaced:
                self._scope.var(unused.name).get_tensor().set(np.zeros(unused.shape, np.float32), place)

    def for_users(self) -> Any:
        return self.network


def fit_head(layer: Any, path: str | None, classes: int) -> list[Tensor]:
    """Put in a head for so many classes, unless it has one. Returns the parameters of the one that it had."""
    if path is None:
        return []
    sublayers = dict(layer.named_sublayers(include_self=True))
    head = sublayers[path]
    if _width_of(head) == classes:
        return []
    bias = False if head.bias is None else None
    if isinstance(head, nn.Linear):
        new_head = nn.Linear(head.weight.shape[0], classes, bias_attr=bias)
    else:
        _, inputs, *kernel = head.weight.shape
        new_head = nn.Conv2D(inputs, classes, kernel, head._stride, head._padding, bias_attr=bias)
    parent, _, name = path.rpartition(".")
    setattr(sublayers[parent], name, new_head)
    return list(head.parameters())


def _width_of(head: Any) -> int:
    return int(head.weight.shape[1 if isinstance(head, nn.Linear) else 0])


def try_factory(card: Card) -> FactoryBlueprint:
    """In eager mode. The head is found by what runs last, since a layer may declare its parts in any order."""
    name = card.network.factory or ""
    classes = len(card.class_table)
    layer = call_factory(card.network)
    layer.eval()
    scores, last_path = _trial(layer, card)
    last = dict(layer.named_sublayers()).get(last_path)
    head_path = last_path if type(last) in _HEADS and _width_of(last) == scores.shape[1] else None
    if head_path is None and scores.shape[1] != classes:
        raise CardError(
            f"{name} gives {scores.shape[1]} scores for {classes} classes, and does not end in a Linear or a Conv2D "
            "that could be replaced: give it the number of classes in the card's `arguments`"
        )
    if fit_head(layer, head_path, classes):
        _trial(layer, card)
    state = layer.state_dict()
    return FactoryBlueprint(
        title=name,
        classes=classes,
        own_slots=_slots_of(layer, head_path),
        parameter_names={key: tensor.name for key, tensor in state.items()},
        head_path=head_path,
        scores=kind_of(scores),
        training_scores=_kind_in_training(layer, card),
    )


def _kind_in_training(layer: Any, card: Card) -> Kind | CardError:
    layer.train()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return kind_of(_trial(layer, card)[0])
    except CardError as error:
        return CardError(str(error))  # without the traceback, which holds the layer


def _trial(layer: Any, card: Card) -> tuple[Array, str | None]:
    """The scores of two random samples, and the path of the last sublayer with parameters that ran."""
    ran: list[str] = []
    batch = np.random.default_rng(0).standard_normal((2, *card.recipe.shape), np.float32)
    what = f"the layer of {card.network.factory}, given the recipe's {list(batch.shape)},"
    with ExitStack() as hooks, paddle.no_grad(), users_code(what):
        for path, sublayer in layer.named_sublayers():
            if sublayer.parameters(include_sublayers=False):
                hooks.callback(sublayer.register_forward_post_hook(lambda *_, path=path: ran.append(path)).remove)
        returned = layer(paddle.to_tensor(batch))
    if not isinstance(returned, paddle.Tensor):
        raise CardError(
            f"{what} returns a {type(returned).__name__}, where a classifier returns one tensor: "
            "write a factory that wraps it in a layer which returns the scores alone"
        )
    scores = returned.numpy()
    if scores.ndim < 2 or scores.size != len(batch) * scores.shape[1]:
        raise CardError(f"{what} returns {list(scores.shape)}, where a classifier returns [2, classes]")
    return scores.reshape(len(batch), -1), ran[-1] if ran else None


def _slots_of(layer: Any, head_path: str | None) -> dict[str, Slot]:
    sublayers = dict(layer.named_sublayers(include_self=True))
    parameters = {id(parameter) for parameter in layer.parameters()}
    slots = {}
    for key, tensor in layer.state_dict().items():
        path, _, leaf = key.rpartition(".")
        role = _role_of(sublayers.get(path), leaf, tensor) if id(tensor) in parameters else "buffer"
        slots[key] = Slot(tuple(tensor.shape), role, in_head=path == head_path)
    return slots


def _role_of(owner: Any, leaf: str, parameter: Tensor) -> Role:
    if leaf == "weight" and isinstance(owner, nn.Linear):
        return "matrix"
    if leaf == "weight" and parameter.ndim > 2:
        return "kernel"
    return _ROLES.get(leaf, "scale")
