"""A training run's checkpoint: the state that it resumes from, and its published weights and card."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from checkpoints import formats
from checkpoints.atomic import not_read_back, replacing
from checkpoints.card import CARD_FILE, Card, Source, save_card
from checkpoints.checkpoint import Tensors
from checkpoints.errors import ZooError
from checkpoints.weights import Weights
from zoo.training.origin import Origin
from zoo.training.recipe import TrainingRecipe
from zoo.training.step import Snapshot

STATE_FORMAT = 2
STATE = "last.state"
WEIGHTS = "last.pdparams"
CARD = CARD_FILE
BEST_WEIGHTS = "best.pdparams"
BEST_CARD = "best.toml"
# In last.state, a tensor's key is one of these and then its canonical name.
_WEIGHT = "weight/"
_VELOCITY = "velocity/"


@dataclass(frozen=True, kw_only=True)
class State:
    step: int
    """The steps done. With the recipe's seed it fixes the schedule, all that is random and the place in the data."""
    snapshot: Snapshot
    card: Card
    recipe: TrainingRecipe
    data: str
    """A digest of the files and labels."""
    processes: int
    origin: Origin | None = None
    """None for a run that began in format 1."""
    held_out: str | None = None
    """A digest of the held-out data."""
    scores: dict[int, float] = field(default_factory=dict)
    """Top-1 on that data, by step."""

    @property
    def best_step(self) -> int | None:
        """Of equal scores, the latest."""
        return max(self.scores, key=lambda step: (self.scores[step], step), default=None)

    def scored(self, top1: float) -> "State":
        return replace(self, scores=self.scores | {self.step: top1})


def save_state(folder: Path, state: State) -> None:
    """last.state alone is enough to resume, so no crash can leave two files that do not belong together."""
    path = folder / STATE
    tensors = _tensors_of(state.snapshot)
    with replacing(path) as draft:
        try:
            save_file(tensors, draft, {"zoo": json.dumps(_header_of(state))})
        except SafetensorError as error:
            raise ZooError(f"cannot write {path} ({error}); the last checkpoint is intact") from None
        if not formats.reads_back(draft, tensors.values()):
            raise not_read_back(path)
    save_model(folder, state)
    if state.step == state.best_step:
        save_model(folder, state, BEST_WEIGHTS, BEST_CARD)


def save_model(folder: Path, state: State, weights_name: str = WEIGHTS, card_name: str = CARD) -> None:
    """Write the weights and the card, which make `folder` a model for every other command."""
    formats.write(state.snapshot.weights.checkpoint(), folder / weights_name)
    card = state.card.model_copy(update={"source": Source(path=Path(weights_name))})
    save_card(card, folder / card_name)


def load_state(folder: Path) -> State:
    path = folder / STATE
    tensors = formats.read(path).tensors
    try:
        with safe_open(path, "np") as file:
            header = json.loads(file.metadata()["zoo"])
        if header["format_version"] > STATE_FORMAT:
            raise ZooError(f"{path} has format {header['format_version']}; this release reads up to {STATE_FORMAT}")
        return _state_from(header, tensors)
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise ZooError(f"{path} is not a training state of this suite: {str(error)[:100]}") from None


def _tensors_of(snapshot: Snapshot) -> Tensors:
    weights = {_WEIGHT + name: np.ascontiguousarray(tensor) for name, tensor in snapshot.weights.tensors.items()}
    velocities = {_VELOCITY + name: np.ascontiguousarray(tensor) for name, tensor in snapshot.velocities.items()}
    return weights | velocities


def _header_of(state: State) -> dict[str, Any]:
    weights = state.snapshot.weights
    return {
        "format_version": STATE_FORMAT,
        "step": state.step,
        "data": state.data,
        "processes": state.processes,
        "origin": state.origin.model_dump(mode="json") if state.origin else None,
        "held_out": state.held_out,
        "scores": list(state.scores.items()),
        "card": state.card.model_dump(mode="json"),
        "recipe": state.recipe.model_dump(mode="json"),
        "loss_scale": state.snapshot.loss_scale,
        "good_steps": state.snapshot.good_steps,
        "scheme": weights.scheme,
        "keys": weights.keys,
        "parameter_names": weights.parameter_names,
    }


def _state_from(header: dict[str, Any], tensors: Tensors) -> State:
    card = Card.model_validate(header["card"])
    recipe = TrainingRecipe.model_validate(header["recipe"])
    weights = Weights(
        tensors={name: tensors[_WEIGHT + name] for name in header["keys"]},
        scheme=header["scheme"],
        keys=header["keys"],
        parameter_names=header["parameter_names"],
    )
    velocities = {key.removeprefix(_VELOCITY): tensor for key, tensor in tensors.items() if key.startswith(_VELOCITY)}
    return State(
        snapshot=Snapshot(weights, velocities, header["loss_scale"], header["good_steps"]),
        step=header["step"],
        card=card,
        recipe=recipe,
        data=header["data"],
        processes=header["processes"],
        origin=Origin.model_validate(header["origin"]) if header.get("origin") else None,
        held_out=header.get("held_out"),
        scores=dict(header.get("scores", [])),
    )
