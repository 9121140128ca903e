"""Downloading one URL, so that a later run can resume it."""

import os
from collections.abc import Callable
from pathlib import Path

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import MaxRetryError
from urllib3.util import Retry

from checkpoints.errors import DownloadError
from checkpoints.progress import Progress

TIMEOUT_SECONDS = (10, 60)  # to connect; between two reads
RETRY = Retry(
    total=4,
    connect=2,
    status_forcelist=(408, 429, *range(500, 600)),
    backoff_factor=0.5,
    retry_after_max=120,
    raise_on_status=False,
)
_CHUNK = 1 << 16


class PassingError(DownloadError):
    """A failure that urllib3 does not see, and that the next attempt may not meet."""


def transfer_url(url: str, part: Path, progress: Progress) -> None:
    """Fill `part`. urllib3 repeats a request that fails before its body; one that is cut later goes on from there."""
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))
        with_retries(lambda: _attempt(session, url, part, progress))


def with_retries(attempt: Callable[[], None]) -> None:
    """Repeat it after each PassingError, as often as RETRY allows and with its pauses."""
    retry = RETRY
    while True:
        try:
            return attempt()
        except PassingError as error:
            try:
                retry = retry.increment("GET")
            except MaxRetryError:
                raise error from None
        retry.sleep()


def _attempt(session: requests.Session, url: str, part: Path, progress: Progress) -> None:
    """Goes on from where an earlier attempt stopped, if the file is still the same."""
    validator_file = part.with_name(".validator")
    start = part.stat().st_size if part.exists() else 0
    with _request(session, url, start, validator_file) as response:
        if start and _cannot_resume(response, start):
            part.unlink()
            return _attempt(session, url, part, progress)
        if not response.ok:
            raise http_error(url, response.status_code, response.reason)
        if response.status_code != 206:  # the server sends the whole file
            start = 0
            _save_validator(response, validator_file)
        _receive(url, response, part, start, progress)


def http_error(url: str, status: int, phrase: str) -> DownloadError:
    return DownloadError(f"{url} answered HTTP {status} {phrase}".strip())


def unreachable(url: str, error: BaseException) -> DownloadError:
    return DownloadError(
        f"cannot reach {url} ({root_cause(error)}): check the network, or pass a local file with --weights"
    )


def root_cause(error: BaseException) -> str:
    """The innermost cause on one line, such as "Connection refused"."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return " ".join(text.split())


def _request(session: requests.Session, url: str, start: int, validator_file: Path) -> requests.Response:
    headers = {"Accept-Encoding": "identity"}
    if start:
        headers["Range"] = f"bytes={start}-"
        if validator_file.exists():
            headers["If-Range"] = validator_file.read_text()
    try:
        return session.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS)
    except requests.RequestException as error:
        raise unreachable(url, error) from None


def _cannot_resume(response: requests.Response, start: int) -> bool:
    """Whether the server refused the range, or sends another one."""
    if response.status_code == 206:
        return not response.headers.get("Content-Range", "").startswith(f"bytes {start}-")
    return response.status_code == 416


def _save_validator(response: requests.Response, validator_file: Path) -> None:
    """Keep what identifies this version of the file, so that two versions are never spliced."""
    validator_file.unlink(missing_ok=True)
    if validator := response.headers.get("ETag") or response.headers.get("Last-Modified"):
        validator_file.write_text(validator)


def _receive(url: str, response: requests.Response, part: Path, start: int, progress: Progress) -> None:
    """Write the body after the first `start` bytes of `part`."""
    length = response.headers.get("Content-Length", "")
    total = start + int(length) if length.isdigit() else None
    done = start
    was_cut = False
    with part.open("ab" if start else "wb") as file:
        try:
            for chunk in response.iter_content(_CHUNK):
                done += file.write(chunk)
                progress(f"Downloading {part.stem}", done, total)
        except requests.RequestException:
            was_cut = True
        file.flush()
        os.fsync(file.fileno())
    if was_cut or (total is not None and done < total):
        amount = f"{done:,} of {total:,}" if total else f"{done:,}"
        raise PassingError(f"the download from {url} was cut after {amount} bytes: run again to resume it")
