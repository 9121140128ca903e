"""The download cache: resumable, atomic, checksummed, and safe from several processes at once."""

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs
import requests
from filelock import FileLock

from checkpoints.card import Source
from checkpoints.errors import DownloadError
from checkpoints.progress import Progress, silent

TIMEOUT_SECONDS = (10, 60)  # to connect; between two reads
_CHUNK = 1 << 16


def cache_folder() -> Path:
    return Path(os.environ.get("ZOO_CACHE") or platformdirs.user_cache_dir("paddle-zoo")).absolute()


def local_path(source: Source) -> Path:
    """Where the weights are, or will be once downloaded."""
    if source.path is not None:
        return source.path
    # Two published files share a name, so the folder comes from the whole address.
    address = source.url or f"{source.hub}/{source.revision}/{source.file}"
    name = re.sub(r"[^\w.-]", "_", Path(urlsplit(address).path).name).lstrip(".") or "weights"
    return cache_folder() / "weights" / hashlib.sha256(address.encode()).hexdigest()[:16] / name


def digest(path: Path, algorithm: str = "sha256") -> str:
    """The checksum of a file, or of a folder's files in the order of their names."""
    state = hashlib.new(algorithm, usedforsecurity=False)
    for part in sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]:
        with part.open("rb") as file:
            while chunk := file.read(_CHUNK):
                state.update(chunk)
    return state.hexdigest()


def download(source: Source, check: Callable[[Path], object], progress: Progress = silent) -> Path:
    """Return the local weights, downloading them if the cache lacks a sound copy.

    `check` raises for a file that must not enter the cache; it stands in for an unpublished checksum.
    """
    target = local_path(source)
    if source.path is not None:
        if target.exists() and (mismatch := _mismatch(target, source)):
            raise DownloadError(f"{target} is not the file that its card describes: {mismatch}")
        return target
    if target.is_file() and not _mismatch(target, source):
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_name(".lock")):
        if target.is_file() and not _mismatch(target, source):
            return target
        url, headers = _address(source)
        part = target.with_name(target.name + ".part")
        _transfer(url, headers, part, progress)
        try:
            if mismatch := _mismatch(part, source):
                raise DownloadError(f"the download from {url} is not the published file: {mismatch}")
            if not (source.sha256 or source.md5):
                check(part)
        except Exception:
            part.unlink()
            raise
        part.replace(target)
    return target


def _mismatch(path: Path, source: Source) -> str | None:
    for algorithm, expected in (("sha256", source.sha256), ("md5", source.md5)):
        if expected and (found := digest(path, algorithm)) != expected.lower():
            return f"expected {algorithm} {expected}, found {found}"
    return None


def _address(source: Source) -> tuple[str, dict[str, str]]:
    if source.url is not None:
        return source.url, {}
    from huggingface_hub import constants, get_token, hf_hub_url

    try:
        url = hf_hub_url(str(source.hub), source.file, revision=source.revision)
    except ValueError as error:
        raise DownloadError(f"{source.hub!r} is not a Hugging Face repository: {error}") from None
    if constants.HF_HUB_OFFLINE:
        raise DownloadError(f"{url} is not in the cache, and HF_HUB_OFFLINE forbids downloading it")
    token = get_token()
    return url, {"Authorization": f"Bearer {token}"} if token else {}


def _transfer(url: str, headers: dict[str, str], part: Path, progress: Progress) -> None:
    """Fill `part`, going on from where an earlier attempt stopped if the file is still the same."""
    validator = part.with_name(".validator")
    done = part.stat().st_size if part.exists() else 0
    asked = headers | {"Accept-Encoding": "identity"}
    if done:
        asked["Range"] = f"bytes={done}-"
        if validator.exists():
            asked["If-Range"] = validator.read_text()
    try:
        response = requests.get(url, headers=asked, stream=True, timeout=TIMEOUT_SECONDS)
    except requests.RequestException as error:
        raise DownloadError(
            f"cannot reach {url} ({_reason(error)}): check the network, or pass a local file with --weights"
        ) from None
    with response:
        resumed = response.status_code == 206
        if done and (
            response.status_code == 416
            or (resumed and not response.headers.get("Content-Range", "").startswith(f"bytes {done}-"))
        ):
            part.unlink()
            return _transfer(url, headers, part, progress)
        if not response.ok:
            raise DownloadError(f"{url} answered HTTP {response.status_code} {response.reason}".strip())
        if not resumed:
            done = 0
            validator.unlink(missing_ok=True)
            if tag := response.headers.get("ETag") or response.headers.get("Last-Modified"):
                validator.write_text(tag)
        length = response.headers.get("Content-Length", "")
        total = done + int(length) if length.isdigit() else None
        cut = False
        with part.open("ab" if resumed else "wb") as file:
            try:
                for chunk in response.iter_content(_CHUNK):
                    done += file.write(chunk)
                    progress(f"Downloading {part.stem}", done, total)
            except requests.RequestException:
                cut = True
            file.flush()
            os.fsync(file.fileno())
    if cut or (total is not None and done < total):
        of = f" of {total:,}" if total else ""
        raise DownloadError(f"the download from {url} was cut after {done:,}{of} bytes: run again to resume it")


def _reason(error: BaseException) -> str:
    """The innermost cause, such as "Connection refused"."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
