"""The training step of a graph mode."""

from checkpoints.card import Card
from checkpoints.errors import ZooError
from serving.devices import Device
from zoo.core.cluster import Cluster
from zoo.core.modes import MODES, start_paddle, use_threads
from zoo.training.eager_step import EagerStep
from zoo.training.recipe import TrainingRecipe
from zoo.training.static_step import StaticStep, require_static_training
from zoo.training.step import Snapshot, Step


def prepare_mode(mode: str) -> None:
    """Start Paddle in `mode`, or say why it cannot train so."""
    if mode not in MODES:
        raise ZooError(f"unknown mode {mode!r}: choose {', '.join(MODES)}")
    start_paddle(mode)
    if mode != "eager":
        require_static_training()


def open_step(mode: str, card: Card, start: Snapshot, recipe: TrainingRecipe, device: Device, cluster: Cluster) -> Step:
    prepare_mode(mode)
    use_threads(device, cluster.threads)
    if mode == "eager":
        return EagerStep(card, start, recipe, device, cluster)
    return StaticStep(card, start, recipe, device, cluster)
