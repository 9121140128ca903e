"""Reading a file runs none of it, writes nothing, and believes no declared size."""

import io
import os
import pickle
import random
import struct
import tarfile
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

from checkpoints import formats
from checkpoints.errors import CheckpointError
from checkpoints.formats.blobs import Blob
from checkpoints.formats.wire import encode_varint
from tests.checkpoints import fuzzing


class Call:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def refused(content, message):
    with pytest.raises(CheckpointError, match=message):
        formats.read_blob(Blob("file", content))


@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("call", [Call(os.mkdir, ("ran",)), Call(eval, ("open('ran', 'w')", {"data": 1}))])
def test_a_pickle_cannot_run_code(call, protocol):
    refused(pickle.dumps({"w": np.ones(2), "x": call}, protocol), "would run code")
    assert not Path("ran").exists()


def test_an_array_of_objects_is_refused():
    refused(pickle.dumps({"w": np.array([None])}), "not of numbers")


@pytest.mark.parametrize(
    ("name", "kind"), [("../out", tarfile.REGTYPE), ("/out", tarfile.REGTYPE), ("a", tarfile.SYMTYPE)]
)
def test_an_archive_cannot_reach_outside(name, kind):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = kind, "../out"
        archive.addfile(member)
    refused(packed.getvalue(), "points outside|is a link")


@pytest.mark.parametrize(
    "content",
    [
        struct.pack("<IQIi", 0, 0, 0, 9) + b"\x08\x05\x10" + encode_varint(1 << 38) + bytes(9),
        b"\x80\x04\x8e" + struct.pack("<Q", 1 << 40) + bytes(9),
        struct.pack("<Q", 90_000_000) + b"{}",
    ],
    ids=["stream", "pickle", "safetensors"],
)
def test_a_declared_size_takes_no_memory(content):
    tracemalloc.start()
    refused(content, "cut short")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_mutated_files_are_read_or_refused(data):
    programs = ("1.8.5/inference/__model__", "3.3.1/inference/model.json")
    corpus = fuzzing.seeds() + [(data / "paddle-files/same-net" / name).read_bytes() for name in programs]
    assert all(map(fuzzing.read, corpus))
    chance = random.Random(0)
    outcomes = [fuzzing.read(fuzzing.mutated(seed, chance)) for seed in corpus for _ in range(300)]
    assert 0.3 < outcomes.count(None) / len(outcomes) < 1


def test_a_zip_member_at_an_impossible_offset():
    """Found by fuzzing."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("a/data.pkl", b"")
        archive.filelist[0].header_offset = 2**64 - 1
    refused(packed.getvalue(), "cannot be read")
