"""Whose files a run folder holds. A job replaces only what the same job wrote there."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from checkpoints.download import digest
from checkpoints.errors import ZooError
from zoo.reports.setups import WeightsFile

RESULT = "result.json"
_MAX_RESULT_BYTES = 1 << 30
# What a job keeps while it is under way, and the jobs that can go on from it.
_UNFINISHED = {"journal/job.json": ("validate", "check"), "last.state": ("train",)}


@dataclass(frozen=True)
class EarlierRun:
    """What a folder's result.json says of the run that wrote it."""

    job: str
    card: str | None
    weights: dict[str, str] | None
    """Their path and SHA-256, for a run that scored some."""
    files: dict[str, str] | None
    """The SHA-256 of each of its other files. None for a run of release 0.1, which did not list them."""

    def wrote(self, path: Path) -> bool:
        if path.name == RESULT or self.files is None:
            return path.is_file()
        return path.is_file() and self.files.get(path.name) == digest(path)


def earlier_run(folder: Path) -> EarlierRun | None:
    """None if the folder has no result.json, or one that no job wrote."""
    path = folder / RESULT
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        if path.is_file() and path.stat().st_size <= _MAX_RESULT_BYTES:
            result = json.loads(path.read_bytes())
            if isinstance(result["format_version"], int) and "software" in result["environment"]:
                card = result["setup"].get("card", {}).get("name")
                weights = result["setup"].get("weights")
                files = dict(result["files"]) if "files" in result else None
                return EarlierRun(str(result["job"]), card, dict(weights) if weights else None, files)
    return None


def refuse_other_jobs(folder: Path, job: str, card: str | None) -> None:
    """With a `card`, a run of the same command on another card is another job too."""
    earlier = earlier_run(folder)
    if earlier and earlier.job != job:
        raise ZooError(f"{folder} holds a run of `zoo {earlier.job}`: name another --out")
    if earlier and card and earlier.card not in (None, card):
        raise _holds_another_model(folder, job, earlier.card, card)
    for name, jobs in _UNFINISHED.items():
        if job not in jobs and (folder / name).exists():
            raise ZooError(f"{folder} holds {name}, as an unfinished `zoo {jobs[0]}` does: name another --out")


def refuse_other_weights(folder: Path, job: str, weights: WeightsFile | None) -> None:
    """Two models may share a name. A file that has moved is the same model, and so is one that was trained further."""
    earlier = earlier_run(folder)
    if earlier and earlier.weights and weights:
        path = earlier.weights.get("path")
        if path != str(weights.path) and earlier.weights.get("sha256") != weights.sha256:
            raise _holds_another_model(folder, job, str(path), str(weights.path))


def _holds_another_model(folder: Path, job: str, found: str, wanted: str) -> ZooError:
    replace = ", or pass --restart to replace it" if job == "validate" else ""
    return ZooError(f"{folder} holds a run of {found}, not of {wanted}: name another --out{replace}")


def refuse_foreign_files(folder: Path, names: Iterable[str]) -> None:
    """Refuse to write over any of the files that the folder's own result does not account for."""
    earlier = earlier_run(folder)
    for path in (folder / name for name in names):
        if (path.exists() or path.is_symlink()) and not (earlier and earlier.wrote(path)):
            raise foreign(path)


def foreign(path: Path) -> ZooError:
    return ZooError(f"{path} would be replaced, and is not as this job wrote it: move it away, or name another folder")
