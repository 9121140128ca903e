"""Mutates small valid files, and reports any that ends in something other than a CheckpointError.

For a longer search than the tests make: python -m tests.checkpoints.fuzzing SECONDS [FILE...]
"""

import io
import pickle
import random
import sys
import tarfile
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np

from checkpoints import formats
from checkpoints.checkpoint import Checkpoint
from checkpoints.errors import CheckpointError
from checkpoints.formats.blobs import Blob

EDGES = (b"\x00", b"\xff", b"\x7f", b"\x80", b"\xff" * 4, b"\xff" * 8, b"\xff\xff\xff\x7f", b"9" * 30, b"-", b"[" * 50)


def seeds(torch=True):
    tensors = {"a.w": np.ones((2, 3), np.float32), "b": np.arange(2)}
    found = [pickle.dumps({"model": {"a": ("n", tensors["b"])}, "x": np.float32(1)}, level) for level in (2, 4, 5)]
    with tempfile.TemporaryDirectory() as folder:
        for format in ("pdparams", "combined", "safetensors"):
            formats.write(Checkpoint("memory", tensors, {"b": "c"}), Path(folder, format), format)
            found.append(Path(folder, format).read_bytes())
        for mode in ("w", "w:gz"):
            with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
                archive.add(Path(folder, "pdparams"), "m/a.pdparams")
            found.append(packed.getvalue()[:3072])
    if torch:
        import torch

        for zipped in (True, False):
            torch.save({"a": torch.ones(2, 3).T}, saved := io.BytesIO(), _use_new_zipfile_serialization=zipped)
            found.append(saved.getvalue())
    return found


def mutated(content, chance):
    content = bytearray(content)
    for _ in range(chance.choice((1, 1, 2, 4))):
        place, other = chance.randrange(len(content)), chance.randrange(len(content))
        piece = chance.choice(
            (chance.randbytes(1), chance.choice(EDGES), content[other : other + chance.randrange(20)])
        )
        content[place : place + chance.choice((len(piece), len(piece), 0, 3))] = piece
    return bytes(content if chance.random() < 0.9 else content[: chance.randrange(len(content) + 1)])


def read(content):
    with suppress(CheckpointError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return formats.read_blob(Blob("fuzzed", content)).specs


if __name__ == "__main__":
    corpus, chance, seen = seeds() + [Path(name).read_bytes() for name in sys.argv[2:]], random.Random(), set()
    deadline, count = time.monotonic() + float(sys.argv[1]), 0
    while (start := time.monotonic()) < deadline:
        case, count = mutated(chance.choice(corpus), chance), count + 1
        try:
            read(case)
            assert time.monotonic() - start < 2, "slow"
        except Exception as error:
            if (kind := f"{type(error).__name__}: {error}"[:45]) not in seen:
                seen.add(kind)
                Path(f"finding-{len(seen)}").write_bytes(case)
                print(f"finding-{len(seen)}: {error!r}"[:200])
    print(f"{count:,} cases, {len(seen)} findings")
