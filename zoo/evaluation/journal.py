"""The append-only record of a validation under way, from which an interrupted one resumes."""

import os
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from checkpoints.atomic import write_text
from checkpoints.card import Network
from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError
from checkpoints.recipe import Recipe
from checkpoints.records import Record
from zoo.data.dataset import Dataset
from zoo.reports.ownership import foreign
from zoo.reports.setups import EvaluationSetup

JOURNAL_FORMAT = 4
JOURNAL = "journal"
_DESCRIPTION = "job.json"
_RECORDS = "[0-9]*-[0-9]*-[0-9]*.records"
_CHUNK_BYTES = 2 << 20
_SYNC_SECONDS = 10
_TF32_SETTING = "TF32 setting (off with --diagnose or NVIDIA_TF32_OVERRIDE=0, and on all but NVIDIA's GPUs)"


class JournalJob(Record):
    """job.json: all that must be the same for a run to resume.

    It is parsed before it is compared, so a field that a later release adds to a card takes its default.
    """

    format_version: int = JOURNAL_FORMAT
    card: tuple[str, Network, Recipe, str | tuple[str, ...]]
    """Its name, network, recipe and classes."""
    weights: str | None
    """Their SHA-256."""
    data: str
    """The data set's digest."""
    runner: str
    loader: str
    paddle: str | None
    served_version: str | None = None
    """Format 1 lacks it."""
    tf32: bool | None = None
    """Formats 1 and 2 lack it."""
    precision: str | None = None
    """None for float32, which is all that formats 1 to 3 knew, and behind a server."""
    calibration: tuple[str, ...] = ()

    @classmethod
    def of(cls, setup: EvaluationSetup, dataset: Dataset) -> "JournalJob":
        card = setup.card
        return cls(
            card=(card.name, card.network, card.recipe, card.classes),
            weights=setup.weights.sha256 if setup.weights else None,
            data=dataset.digest(),
            runner=setup.runner,
            loader=setup.loader,
            paddle=setup.paddle,
            served_version=setup.served_version,
            tf32=setup.tf32,
            precision=setup.lower_precision,
            calibration=setup.calibration,
        )

    def differences(self, stored: Path) -> list[str]:
        """The fields in which the file `stored` describes another job: all of them, if it cannot be read."""
        try:
            earlier = dict(JournalJob.model_validate_json(stored.read_bytes()))
        except ValidationError:
            return list(JournalJob.model_fields)
        if earlier["format_version"] == 1:
            earlier["served_version"] = self.served_version
        if earlier["format_version"] in (1, 2):
            earlier["tf32"] = self.tf32
        if earlier["format_version"] in (1, 2, 3):
            earlier["format_version"] = JOURNAL_FORMAT
        changed = [field for field, value in self if earlier[field] != value]
        return [_TF32_SETTING if field == "tf32" else field.replace("_", " ") for field in changed]


class Journal:
    """Fixed-size records, a file for each attempt of each process. Of two for a sample the later holds."""

    def __init__(self, run_folder: Path, job: JournalJob, classes: int, rank: int) -> None:
        self.folder = run_folder / JOURNAL
        self.dtype = np.dtype(
            [
                ("index", "<i8"),
                ("fingerprint", "S16"),
                ("skipped", "S200"),
                ("logits", "<f4", classes),
                ("crc", "<u4"),
            ]
        )
        description = self.folder / _DESCRIPTION
        is_under_way = description.exists() and any(self.folder.glob(_RECORDS))
        if is_under_way and (changed := job.differences(description)):
            raise cannot_resume(run_folder, f"differs in its {', '.join(changed)}")
        write_text(description, job.model_dump_json(indent=2))
        attempt = 1 + max((int(file.name.split("-")[0]) for file in self.folder.glob(_RECORDS)), default=0)
        self._file = self.folder / f"{attempt:06d}-{rank}-{os.getpid()}.records"
        self._synced = time.monotonic()

    def append(self, records: Array) -> None:
        records["crc"] = self._checksums(records)
        with self._file.open("ab") as file:
            file.write(records.tobytes())
            if time.monotonic() > self._synced + _SYNC_SECONDS:
                file.flush()
                os.fsync(file.fileno())
                self._synced = time.monotonic()

    def chunks(self) -> Iterator[Array]:
        """The sound records, oldest first. One that a crash cut or left unwritten is not among them."""
        size = self.dtype.itemsize
        for path in sorted(self.folder.glob(_RECORDS)):
            with path.open("rb") as file:
                while raw := file.read(max(1, _CHUNK_BYTES // size) * size):
                    records = np.frombuffer(raw, self.dtype, len(raw) // size)
                    yield records[records["crc"] == self._checksums(records)]

    def _checksums(self, records: Array) -> Array:
        rows = records.view(np.uint8).reshape(len(records), self.dtype.itemsize)
        return np.array([zlib.crc32(row[:-4].data) for row in rows], np.uint32)


def cannot_resume(run_folder: Path, why: str) -> ZooError:
    remedies = "repeat its command to resume it, choose another --out, or pass --restart to `zoo validate`"
    return ZooError(f"{run_folder} holds an unfinished run that {why}: {remedies}")


def has_journal(run_folder: Path) -> bool:
    """Refuses a journal/ that is the user's own."""
    folder = run_folder / JOURNAL
    if not folder.exists() and not folder.is_symlink():
        return False
    if folder.is_dir() and not folder.is_symlink():
        if any(folder.glob(_RECORDS)) and (folder / _DESCRIPTION).is_file():
            return True
        if all(path.name.startswith(f".{_DESCRIPTION}") or _is_description(path) for path in folder.iterdir()):
            return False
    raise foreign(folder)


def _is_description(path: Path) -> bool:
    try:
        return path.name == _DESCRIPTION and bool(JournalJob.model_validate_json(path.read_bytes()))
    except (OSError, ValidationError):
        return False


def discard_journal(run_folder: Path) -> None:
    """Only a journal's own files go, and its folder if that was all."""
    folder = run_folder / JOURNAL
    with suppress(FileNotFoundError):  # another process of the cluster has just removed the folder
        for path in (*folder.glob(_RECORDS), folder / _DESCRIPTION):
            path.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()
