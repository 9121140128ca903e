"""The files of torch.save: a zip since PyTorch 1.6, and before that a row of pickles."""

import io
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np

from checkpoints.checkpoint import Array, Checkpoint
from checkpoints.formats.blobs import BFLOAT16, FormatError, Reader, cut_short, damaged, element_count, unpacked_limit
from checkpoints.formats.state import find_weights
from checkpoints.formats.unpickle import NUMPY, Builders, unpickle

LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES: dict[str, np.dtype[Any]] = {"torch.BFloat16Storage": BFLOAT16} | {
    f"torch.{name}Storage": np.dtype(code)
    for name, code in zip(
        ("Float", "Double", "Half", "Long", "Int", "Short", "Char", "Byte", "Bool"),
        ("<f4", "<f8", "<f2", "<i8", "<i4", "<i2", "i1", "u1", "?"),
        strict=True,
    )
}


def _view(storage: Array, offset: int, shape: Sequence[int], strides: Sequence[int], *rest: object) -> Array:
    count = element_count(shape)
    if not count:
        return np.empty(shape, storage.dtype)
    if not all(type(number) is int and number >= 0 for number in (offset, *strides)):
        raise damaged("a tensor has impossible strides")
    last = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if not isinstance(storage, np.ndarray) or storage.base is not None or last >= storage.size:
        raise damaged("a tensor reaches outside its storage")
    if count > max(storage.size, 1 << 16):
        raise FormatError("holds a large tensor that only repeats its storage, which is refused")
    steps = [stride * storage.itemsize for stride in strides]
    return np.ndarray(tuple(shape), storage.dtype, storage.view(np.uint8).data, offset * storage.itemsize, steps)


_BUILDERS: Builders = {
    **NUMPY,
    **dict.fromkeys([*_STORAGES, "argparse.Namespace", "torch.Size", "torch.device"], lambda *arguments: None),
    "torch._utils._rebuild_tensor": _view,
    "torch._utils._rebuild_tensor_v2": _view,
    "torch._utils._rebuild_parameter": lambda tensor, *rest: tensor,
}


class _Storages:
    """The buffers that a pickle refers to. They are made as it names them, and filled afterwards."""

    def __init__(self, budget: int, size: int) -> None:
        self.arrays: dict[str, Array] = {}
        self._budget, self._size = budget, size

    def __call__(self, reference: Any) -> Array:
        _, kind, key, _, count, *view = reference
        if view not in ([], [None]) or not isinstance(key, str):
            raise damaged("a storage is not described as PyTorch describes it")
        if key not in self.arrays:
            dtype = _STORAGES[kind.text]
            self._budget -= element_count([count]) * dtype.itemsize
            if self._budget < 0:
                raise cut_short(f"its tensors need more than its {self._size:,} bytes can hold")
            self.arrays[key] = np.zeros(count, dtype)
        return self.arrays[key]

    def fill(self, key: str, content: bytes) -> None:
        if len(content) != self.arrays[key].nbytes:
            raise damaged(f"storage {key} has {len(content):,} bytes, not {self.arrays[key].nbytes:,}")
        self.arrays[key].view(np.uint8)[:] = np.frombuffer(content, np.uint8)


def read_torch_zip(reader: Reader) -> Checkpoint:
    try:
        archive = zipfile.ZipFile(reader.file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        raise cut_short("its zip directory is missing") from None
    members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
    if "data.pkl" not in members:
        raise FormatError("is a zip archive, but not a PyTorch checkpoint: unpack it first")
    if "constants.pkl" in members:
        raise FormatError("is a TorchScript program: save its state_dict() instead")
    total = sum(member.file_size for member in members.values())
    if total > unpacked_limit(reader.size):
        raise FormatError(f"would unpack to {total:,} bytes, over the limit of {unpacked_limit(reader.size):,}")

    def read(name: str) -> bytes:
        try:
            with archive.open(members[name]) as member:
                return member.read(members[name].file_size + 1)
        except Exception as error:  # zipfile and its decompressors have no one exception for damage
            raise damaged(f"its member {name} cannot be read ({error})") from None

    if "byteorder" in members and read("byteorder") != b"little":
        raise FormatError("was saved on a big-endian machine, and cannot be read")
    storages = _Storages(total, reader.size)
    content = unpickle(Reader(io.BytesIO(read("data.pkl"))), _BUILDERS, storages)
    for key in storages.arrays:
        storages.fill(key, read(f"data/{key}"))
    return find_weights(content, "pytorch")


def read_legacy_torch(reader: Reader) -> Checkpoint:
    """What follows the magic number: a version, the system, the content, the storages' keys and their bytes."""
    unpickle(reader)
    unpickle(reader)
    storages = _Storages(reader.remaining, reader.size)
    content, keys = unpickle(reader, _BUILDERS, storages), unpickle(reader)
    if not isinstance(keys, list) or not all(isinstance(k, str) for k in keys) or set(keys) != set(storages.arrays):
        raise damaged("its list of storages does not fit its tensors")
    for key in keys:
        storages.fill(key, reader.read(reader.integer(8) * storages.arrays[key].itemsize))
    return find_weights(content, "pytorch")
