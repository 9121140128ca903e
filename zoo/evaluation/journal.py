"""The append-only record of a validation under way, from which an interrupted one resumes."""

import json
import os
import shutil
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from checkpoints.atomic import write_text
from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError

JOURNAL_FORMAT = 1
_CHUNK_BYTES = 2 << 20


class Journal:
    """Fixed-size records, a file for each attempt of each process. Of two for a sample the later holds."""

    def __init__(self, run_folder: Path, job: Mapping[str, Any], classes: int, rank: int) -> None:
        self.folder = run_folder / "journal"
        self.dtype = np.dtype(
            [
                ("index", "<i8"),
                ("fingerprint", "S16"),
                ("skipped", "S200"),
                ("logits", "<f4", classes),
                ("crc", "<u4"),
            ]
        )
        job = json.loads(json.dumps({"format_version": JOURNAL_FORMAT, **job}))
        description = self.folder / "job.json"
        if description.exists() and any(self.folder.glob("*.records")):
            try:
                earlier = dict(json.loads(description.read_text(encoding="utf-8")))
            except (ValueError, TypeError):
                earlier = {}
            if changed := [key for key in job if earlier.get(key) != job[key]]:
                raise ZooError(
                    f"{run_folder} holds an unfinished run that differs in its {', '.join(changed)}: "
                    "repeat its command to resume it, choose another --out, or pass --restart"
                )
        write_text(description, json.dumps(job, indent=2))
        attempt = 1 + max((int(file.name.split("-")[0]) for file in self.folder.glob("*.records")), default=0)
        self._file = self.folder / f"{attempt:06d}-{rank}-{os.getpid()}.records"
        self._synced = time.monotonic()

    def append(self, records: Array) -> None:
        records["crc"] = self._checksums(records)
        with self._file.open("ab") as file:
            file.write(records.tobytes())
            if time.monotonic() > self._synced + 10:
                file.flush()
                os.fsync(file.fileno())
                self._synced = time.monotonic()

    def chunks(self) -> Iterator[Array]:
        """The sound records, oldest first. One that a crash cut or left unwritten is not among them."""
        size = self.dtype.itemsize
        for path in sorted(self.folder.glob("*.records")):
            with path.open("rb") as file:
                while raw := file.read(max(1, _CHUNK_BYTES // size) * size):
                    records = np.frombuffer(raw, self.dtype, len(raw) // size)
                    yield records[records["crc"] == self._checksums(records)]

    def _checksums(self, records: Array) -> Array:
        rows = records.view(np.uint8).reshape(len(records), self.dtype.itemsize)
        return np.array([zlib.crc32(row[:-4].data) for row in rows], np.uint32)


def discard_journal(run_folder: Path) -> None:
    if (run_folder / "journal" / "job.json").exists():
        shutil.rmtree(run_folder / "journal", ignore_errors=True)
        with suppress(OSError):
            run_folder.rmdir()  # only if the journal was all that it held
