"""A training run's folder: the state that it resumes from, its published weights and card, and metrics.csv."""

import csv
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from checkpoints import formats
from checkpoints.atomic import replacing, write_text
from checkpoints.card import Card, Source, save_card
from checkpoints.errors import ZooError
from checkpoints.weights import Weights
from zoo.training.recipe import TrainingRecipe
from zoo.training.step import Snapshot

STATE_FORMAT = 1
STATE, WEIGHTS, CARD, METRICS = "last.state", "last.pdparams", "card.toml", "metrics.csv"
COLUMNS = ("step", "loss", "top1", "learning_rate", "samples_per_second", "data_wait")


@dataclass(frozen=True)
class State:
    step: int
    """The steps done. With the recipe's seed it fixes the schedule, all that is random and the place in the data."""
    snapshot: Snapshot
    card: Card
    recipe: TrainingRecipe
    data: str
    """A digest of the files and labels."""
    processes: int


def save_state(folder: Path, state: State) -> None:
    """last.state alone is enough to resume, so no crash can leave two files that do not belong together."""
    snapshot, weights = state.snapshot, state.snapshot.weights
    tensors = {f"weight/{name}": t for name, t in weights.tensors.items()}
    tensors |= {f"velocity/{name}": t for name, t in snapshot.velocities.items()}
    header = {
        "format_version": STATE_FORMAT,
        **{key: getattr(state, key) for key in ("step", "data", "processes")},
        **{key: getattr(state, key).model_dump(mode="json") for key in ("card", "recipe")},
        **{key: getattr(snapshot, key) for key in ("loss_scale", "good_steps")},
        **{key: getattr(weights, key) for key in ("scheme", "keys", "parameter_names")},
        "channels": weights.topology.channels,
    }
    with replacing(folder / STATE) as draft:
        try:
            save_file({key: np.ascontiguousarray(t) for key, t in tensors.items()}, draft, {"zoo": json.dumps(header)})
        except SafetensorError as error:
            raise ZooError(f"cannot write {folder / STATE} ({error}); the last checkpoint is intact") from None
    formats.write(weights.checkpoint(), folder / WEIGHTS)
    save_card(state.card.model_copy(update={"source": Source(path=Path(WEIGHTS))}), folder / CARD)


def load_state(folder: Path) -> State:
    path = folder / STATE
    tensors = formats.read(path).tensors
    try:
        with safe_open(path, "np") as file:
            header = json.loads(file.metadata()["zoo"])
        if header["format_version"] > STATE_FORMAT:
            raise ZooError(f"{path} has format {header['format_version']}; this release reads up to {STATE_FORMAT}")
        card, recipe = Card.model_validate(header["card"]), TrainingRecipe.model_validate(header["recipe"])
        topology = replace(card.topology, channels=header["channels"])
        values = {name: tensors[f"weight/{name}"] for name in topology.shapes}
        weights = Weights(topology, values, header["scheme"], header["keys"], header["parameter_names"])
        velocities = {key.removeprefix("velocity/"): t for key, t in tensors.items() if key.startswith("velocity/")}
        snapshot = Snapshot(weights, velocities, header["loss_scale"], header["good_steps"])
        return State(header["step"], snapshot, card, recipe, header["data"], header["processes"])
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise ZooError(f"{path} is not a training state of this suite: {str(error)[:100]}") from None


def start_metrics(folder: Path, step: int) -> None:
    """Keep the rows up to `step`: the later ones are about to be trained again."""
    path = folder / METRICS
    lines = path.read_text(encoding="utf-8").splitlines()[1 : step + 1] if step and path.exists() else []
    whole = [line for line in lines if line.count(",") == len(COLUMNS) - 1]
    write_text(path, "".join(f"{line}\n" for line in (",".join(COLUMNS), *whole)))


def append_metrics(folder: Path, row: Mapping[str, float]) -> None:
    with (folder / METRICS).open("a", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(f"{row[column]:.9g}" for column in COLUMNS)
