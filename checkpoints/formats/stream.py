"""Paddle's serialized tensor, alone in a file or joined with others into a nameless stream.

Little-endian: u32 0, u64 LoD levels (each a u64 byte count and offsets), u32 0, i32 length,
a TensorDesc message of that length, and the row-major values.
"""

import struct
from collections.abc import Iterable
from typing import IO

import numpy as np

from checkpoints.checkpoint import Array, Checkpoint
from checkpoints.errors import CheckpointError
from checkpoints.formats.blobs import MAX_TENSORS, FormatError, Reader, array_from, damaged, element_count
from checkpoints.formats.wire import DTYPES, Message, encode_varint, tensor_description


def read_stream(reader: Reader) -> list[Array]:
    tensors: list[Array] = []
    while reader.remaining or not tensors:
        if len(tensors) == MAX_TENSORS:
            raise FormatError(f"holds more than {MAX_TENSORS:,} tensors, the limit")
        start = reader.file.tell()
        version, levels = reader.integer(4), reader.integer(8)
        if version or levels > 8:
            raise damaged(f"no tensor starts at byte {start:,}")
        for _ in range(levels):
            reader.read(reader.integer(8))
        version, length = reader.integer(4), reader.integer(4)
        if version or length > 1000:
            raise damaged(f"no tensor starts at byte {start:,}")
        dtype, shape = tensor_description(Message(reader.read(length)))
        tensors.append(array_from(reader.read(element_count(shape) * dtype.itemsize), dtype, shape))
    return tensors


def nameless(tensors: list[Array]) -> Checkpoint:
    keys = (f"#{place:0{len(str(len(tensors)))}d}" for place in range(len(tensors)))
    return Checkpoint("combined", dict(zip(keys, tensors, strict=True)), named=False)


def write_stream(tensors: Iterable[Array], file: IO[bytes]) -> None:
    codes = {dtype: code for code, dtype in DTYPES.items()}
    for tensor in tensors:
        if tensor.dtype not in codes:
            raise CheckpointError(f"Paddle has no tensors of type {tensor.dtype.name}")
        description = b"\x08" + encode_varint(codes[tensor.dtype])
        description += b"".join(b"\x10" + encode_varint(size) for size in tensor.shape)
        file.write(struct.pack("<IQIi", 0, 0, 0, len(description)) + description)
        file.write(np.ascontiguousarray(tensor).tobytes())
