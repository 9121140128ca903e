"""The pickles of paddle.save."""

import pickle
from typing import IO

import numpy as np

from checkpoints.checkpoint import Checkpoint
from checkpoints.formats.blobs import BFLOAT16, Reader
from checkpoints.formats.pytorch import LEGACY_MAGIC, read_legacy_torch
from checkpoints.formats.state import NAME_TABLE, find_weights
from checkpoints.formats.unpickle import unpickle


def read_pickle(reader: Reader) -> Checkpoint:
    content = unpickle(reader)
    if isinstance(content, int) and content == LEGACY_MAGIC:
        return read_legacy_torch(reader)
    return find_weights(content, "pdparams")


def write_pdparams(checkpoint: Checkpoint, file: IO[bytes]) -> None:
    content: dict[str, object] = {
        key: np.require(tensor.view(np.uint16) if tensor.dtype == BFLOAT16 else tensor, requirements="C")
        for key, tensor in checkpoint.tensors.items()
    }
    if any(key != name for key, name in checkpoint.parameter_names.items()):
        content[NAME_TABLE] = dict(checkpoint.parameter_names)
    pickle.dump(content, file, protocol=4)
