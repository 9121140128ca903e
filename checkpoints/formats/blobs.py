"""Bounded reading: no declared size is believed until the bytes are known to be there."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import ml_dtypes
import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.errors import CheckpointError

MAX_TENSORS = 200_000
MAX_DIMENSIONS = 16
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


class FormatError(Exception):
    """What is wrong with a file, as the rest of a sentence that starts with the file's name."""


def damaged(what: str) -> FormatError:
    return FormatError(f"is damaged: {what}")


def cut_short(what: str) -> FormatError:
    return FormatError(f"is cut short ({what}): download or copy it again")


def unpacked_limit(size: int) -> int:
    """How far a compressed file may grow. Real weights grow by a tenth."""
    return max(1 << 30, 20 * size)


class Reader:
    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.size = file.seek(0, io.SEEK_END)
        file.seek(0)

    @property
    def remaining(self) -> int:
        return self.size - self.file.tell()

    def require(self, count: int) -> None:
        if count < 0:
            raise damaged(f"a size of {count}")
        if count > self.remaining:
            raise cut_short(f"it has {self.size:,} bytes and needs at least {self.file.tell() + count:,}")

    def read(self, count: int) -> bytes:
        self.require(count)
        return self.file.read(count)

    def readline(self) -> bytes:
        line = self.file.readline(1000)
        if not line.endswith(b"\n"):
            raise damaged("a name without an end") if self.remaining else cut_short("it ends inside a name")
        return line

    def integer(self, size: int) -> int:
        return int.from_bytes(self.read(size), "little")


@dataclass(frozen=True)
class Blob:
    """A file on disk, or one from inside an archive."""

    name: str
    content: Path | bytes

    @contextmanager
    def reader(self) -> Iterator[Reader]:
        """Any FormatError raised inside comes out as a CheckpointError that names this file."""
        try:
            with self.content.open("rb") if isinstance(self.content, Path) else io.BytesIO(self.content) as file:
                yield Reader(file)
        except FormatError as error:
            raise CheckpointError(f"{self.name} {error}") from None

    def head(self, count: int = 512) -> bytes:
        with self.reader() as reader:
            return reader.file.read(count)


def element_count(shape: Sequence[object]) -> int:
    sizes = [size for size in shape if type(size) is int and 0 <= size < 1 << 48]
    if len(sizes) != len(shape) or len(sizes) > MAX_DIMENSIONS or math.prod(filter(None, sizes)) >= 1 << 56:
        raise damaged("a tensor has an impossible shape")
    return math.prod(sizes)


def array_from(buffer: bytes | bytearray, dtype: np.dtype[Any], shape: Sequence[int], fortran: bool = False) -> Array:
    if (needed := element_count(shape) * dtype.itemsize) != len(buffer):
        raise damaged(f"a {dtype.name} tensor of shape {list(shape)} has {len(buffer):,} bytes, not {needed:,}")
    array = np.frombuffer(buffer, dtype).reshape(shape, order="F" if fortran else "C")
    return array if dtype.isnative else array.astype(dtype.newbyteorder("="))
