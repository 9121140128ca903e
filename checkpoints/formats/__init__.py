"""Containers: how tensors are stored."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file

from checkpoints.checkpoint import Checkpoint
from checkpoints.errors import CheckpointError


def read(path: str | Path) -> Checkpoint:
    if not Path(path).exists():
        raise CheckpointError(f"{path} does not exist")
    try:
        return Checkpoint("safetensors", load_file(path))
    except SafetensorError as error:
        raise CheckpointError(f"{path} is not a safetensors file: {error}") from None
