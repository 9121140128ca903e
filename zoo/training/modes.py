"""The training step of a graph mode."""

from checkpoints.card import Card
from checkpoints.errors import ZooError
from serving.cpu import keep_freed_memory
from serving.devices import Device
from zoo.runtime.cluster import Cluster
from zoo.runtime.modes import MODES, start_paddle
from zoo.training.recipe import TrainingRecipe
from zoo.training.static_step import StaticStep, require_static_training
from zoo.training.step import EagerStep, Snapshot, Step


def prepare_mode(mode: str) -> None:
    """Start Paddle in `mode`, or say why it cannot train so."""
    if mode not in MODES:
        raise ZooError(f"unknown mode {mode!r}: choose {', '.join(MODES)}")
    start_paddle(mode)
    if mode != "eager":
        require_static_training()


def open_step(mode: str, card: Card, start: Snapshot, recipe: TrainingRecipe, device: Device, cluster: Cluster) -> Step:
    prepare_mode(mode)
    if device.is_cpu:
        keep_freed_memory()
    start_paddle(mode).base.core.set_num_threads(cluster.threads)
    return (EagerStep if mode == "eager" else StaticStep)(card, start, recipe, device, cluster)
