"""safetensors files. Paddle's parameter names travel in the header's metadata."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize
from safetensors.numpy import save_file

from checkpoints.checkpoint import Checkpoint
from checkpoints.errors import CheckpointError
from checkpoints.formats.blobs import BFLOAT16, FormatError, Reader, array_from, damaged

MAX_HEADER_BYTES = 100_000_000
_NAMES = "paddle_parameter_names"
_DTYPES: dict[str, np.dtype[Any]] = {"BF16": BFLOAT16, "BOOL": np.dtype(bool), "C64": np.dtype("<c8")} | {
    f"{kind.upper()}{bits}": np.dtype(f"<{kind}{bits // 8}")
    for kind in "fiu"
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("f", 8)
}


def read_safetensors(reader: Reader) -> Checkpoint:
    # The library checks all this too, but cannot say "cut short", and gives neither metadata nor order.
    if (length := reader.integer(8)) > MAX_HEADER_BYTES:
        raise damaged(f"it declares a header of {length:,} bytes")
    try:
        header = json.loads(reader.read(length))
        names = dict(json.loads((header.pop("__metadata__", None) or {}).get(_NAMES, "{}")))
        reader.require(max((int(entry["data_offsets"][1]) for entry in header.values()), default=0))
        reader.file.seek(0)
        entries = dict(deserialize(reader.read(reader.size)))  # type: ignore[no-untyped-call]
    except (
        SafetensorError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise damaged(f"its safetensors header is wrong ({str(error)[:100]})") from None
    tensors = {}
    for key in dict.fromkeys([*(key for key in names if key in entries), *header]):
        entry = entries[key]
        if entry["dtype"] not in _DTYPES:
            raise FormatError(f"holds {key} as {entry['dtype']}, which cannot be read")
        tensors[key] = array_from(entry["data"], _DTYPES[entry["dtype"]], entry["shape"])
    names = {key: name for key, name in names.items() if key in tensors and isinstance(name, str)}
    return Checkpoint("safetensors", tensors, names)


def write_safetensors(checkpoint: Checkpoint, path: Path) -> None:
    tensors = {key: np.require(tensor, requirements="C") for key, tensor in checkpoint.tensors.items()}
    metadata = {_NAMES: json.dumps(checkpoint.parameter_names)} if checkpoint.parameter_names else None
    path.touch()
    mode = path.stat().st_mode  # the library makes its files private, whatever the umask
    try:
        save_file(tensors, path, metadata)
    except SafetensorError as error:
        raise CheckpointError(f"cannot write safetensors: {error}") from None
    path.chmod(mode)
