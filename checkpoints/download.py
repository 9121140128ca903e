"""The download cache: atomic, checksummed, and safe from several processes at once."""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
from filelock import FileLock

from checkpoints.atomic import write_text
from checkpoints.card import Source
from checkpoints.errors import DownloadError
from checkpoints.progress import Progress, silent
from checkpoints.transfer import TIMEOUT_SECONDS as TIMEOUT_SECONDS
from checkpoints.transfer import transfer_url

_CHUNK = 1 << 16


def cache_folder() -> Path:
    return Path(os.environ.get("ZOO_CACHE") or platformdirs.user_cache_dir("paddle-zoo")).absolute()


def local_path(source: Source) -> Path:
    """Where the weights are, or will be once downloaded."""
    if source.path is not None:
        return source.path
    # Two published files share a name, so the folder comes from the whole address.
    address = source.url or f"{source.hub}/{source.revision}/{source.file}"
    folder = hashlib.sha256(address.encode()).hexdigest()[:16]
    published_name = Path(urlsplit(address).path).name
    safe_name = re.sub(r"[^\w.-]", "_", published_name).lstrip(".") or "weights"
    return cache_folder() / "weights" / folder / safe_name


def digest(path: Path, algorithm: str = "sha256") -> str:
    """The checksum of a file, or of a folder's files in the order of their names."""
    files = sorted(entry for entry in path.rglob("*") if entry.is_file()) if path.is_dir() else [path]
    checksum = hashlib.new(algorithm, usedforsecurity=False)
    for file in files:
        with file.open("rb") as stream:
            while chunk := stream.read(_CHUNK):
                checksum.update(chunk)
    return checksum.hexdigest()


def download(source: Source, check: Callable[[Path], object], progress: Progress = silent) -> Path:
    """Return the local weights, downloading them if the cache lacks a sound copy.

    `check` raises for a file that must not enter the cache; it stands in for an unpublished checksum.
    """
    target = local_path(source)
    if source.path is not None:
        if target.exists() and (mismatch := _mismatch(target, source)):
            raise DownloadError(f"{target} is not the file that its card describes: {mismatch}")
        return target
    if _is_cached(target, source, check):
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(".lock")):
        if not _is_cached(target, source, check):  # the process that held the lock may have fetched it
            _add_to_cache(source, target, check, progress)
    return target


def _is_cached(target: Path, source: Source, check: Callable[[Path], object]) -> bool:
    """Whether the cache has the file undamaged. Without a published checksum, it keeps that of the download."""
    if not target.is_file():
        return False
    if source.sha256 or source.md5:
        return not _mismatch(target, source)
    if _kept_checksum(target).is_file():
        return _kept_checksum(target).read_bytes() == digest(target).encode()
    try:  # release 0.1 kept none
        check(target)
    except DownloadError:
        return False
    with suppress(OSError):  # a cache may be shared, and read-only
        write_text(_kept_checksum(target), digest(target))
    return True


def _kept_checksum(target: Path) -> Path:
    return target.with_name(".sha256")


def _add_to_cache(source: Source, target: Path, check: Callable[[Path], object], progress: Progress) -> None:
    """Download beside `target`, and give the file that name only once it is verified."""
    part = target.with_name(target.name + ".part")
    if source.url is not None:
        url = source.url
        transfer_url(url, part, progress)
    else:
        from checkpoints.hub import hub_url, transfer_from_hub  # huggingface_hub is slow to import

        url = hub_url(source)
        transfer_from_hub(source, part, progress)
    try:
        if mismatch := _mismatch(part, source):
            raise DownloadError(f"the download from {url} is not the published file: {mismatch}")
        if not (source.sha256 or source.md5):
            check(part)
            write_text(_kept_checksum(target), digest(part))
    except Exception:
        part.unlink()
        raise
    part.replace(target)


def _mismatch(path: Path, source: Source) -> str | None:
    """How the file differs from the source's checksums, if it does."""
    for algorithm, expected in (("sha256", source.sha256), ("md5", source.md5)):
        if not expected:
            continue
        actual = digest(path, algorithm)
        if actual != expected.lower():
            return f"expected {algorithm} {expected}, found {actual}"
    return None
