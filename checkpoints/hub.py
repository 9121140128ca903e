"""Downloading one file from the Hugging Face Hub, through huggingface_hub."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import errors, hf_hub_download, hf_hub_url
from huggingface_hub.utils.tqdm import tqdm

from checkpoints.atomic import replacing
from checkpoints.card import Source
from checkpoints.errors import DownloadError
from checkpoints.progress import Progress
from checkpoints.transfer import RETRY, PassingError, http_error, root_cause, unreachable, with_retries

MAX_RESTARTS = 3
_DEFAULT_LOG_LEVELS = {"huggingface_hub": logging.WARNING, "httpx": logging.NOTSET, "httpx2": logging.NOTSET}


def hub_url(source: Source) -> str:
    """The file's address, at HF_ENDPOINT if that is set."""
    try:
        return hf_hub_url(str(source.hub), source.file, revision=source.revision)
    except ValueError as error:
        raise DownloadError(f"{source.hub!r} is not a Hugging Face repository: {root_cause(error)}") from None


def transfer_from_hub(source: Source, part: Path, progress: Progress) -> None:
    """Download the source's file as `part`. The caller holds the lock of that folder.

    The library resumes a transfer that is cut, but gives up on a server's error and on a failed look-up.
    """
    with_retries(lambda: _attempt(source, part, progress))


def _attempt(source: Source, part: Path, progress: Progress) -> None:
    scratch = part.with_name(".hub")
    meter = _Meter(f"Downloading {part.stem}", progress)
    try:
        with _without_library_logs():
            downloaded = hf_hub_download(
                str(source.hub),
                source.file,
                revision=source.revision,
                local_dir=scratch,
                # Never a copy from the library's own cache, which may be damaged. With this it also
                # leaves the retries of a look-up to us, and does not spend 23 s on a Hub that is out of reach.
                force_download=True,
                tqdm_class=_bar_class(meter),
            )
    except Exception as error:  # those of its HTTP client and of hf_xet pass through, and differ between versions
        raise _explain(error, source, meter.started) from None
    else:
        with replacing(part) as draft:
            Path(downloaded).replace(draft)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@dataclass
class _Meter:
    """Counts the bytes of one download for a Progress."""

    task: str
    progress: Progress
    started: bool = False
    done: int = 0
    restarts: int = 0

    def advance(self, count: int, total: int | None) -> None:
        """A negative count takes bytes back: the server cannot resume, and sends the file from its start."""
        if count < 0:
            self.restarts += 1
        if self.restarts > MAX_RESTARTS:  # huggingface_hub 2.8 would try without end
            raise ConnectionError("the server keeps breaking off, and cannot resume")
        self.done += count
        self.progress(self.task, self.done, total)


def _bar_class(meter: _Meter) -> type[tqdm]:
    """The library reports progress only to a tqdm class. This one draws nothing, and tells `meter`."""

    class Bar(tqdm):
        def __init__(self, total: int | None = None, **appearance: Any) -> None:
            super().__init__(total=total, disable=True)  # type: ignore[no-untyped-call]
            meter.started = True

        def update(self, n: int = 1) -> None:
            meter.advance(n, self.total)

        def update_transfer(self, n: int = 1) -> None:
            """Xet also counts the bytes on the wire. Without this method it would add them through a second bar."""

        def set_transfer_postfix_str(self, text: str, refresh: bool = False) -> None:
            """Xet calls this on a bar that has `update_transfer`."""

    return Bar


@contextmanager
def _without_library_logs() -> Iterator[None]:
    """Hide the logs whose level the user has not chosen. HF_HUB_VERBOSITY still shows them.

    The library prints each retry, and the Hub's advice to sign in. Its HTTP client prints each request once Paddle is
    imported, since that sets the root logger to INFO.
    """
    if "HF_HUB_VERBOSITY" in os.environ:
        yield
        return
    loggers = map(logging.getLogger, _DEFAULT_LOG_LEVELS)
    hidden = [logger for logger in loggers if logger.level == _DEFAULT_LOG_LEVELS[logger.name]]
    for logger in hidden:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger in hidden:
            logger.setLevel(_DEFAULT_LOG_LEVELS[logger.name])


def _explain(error: BaseException, source: Source, started: bool) -> DownloadError:
    """The library's error as one line that says what to do. `started`: the file had begun to arrive."""
    url = hub_url(source)
    if isinstance(error, ValueError) and error.__cause__:  # how force_download wraps a failed look-up
        error = error.__cause__
    match error:
        case errors.OfflineModeIsEnabled():
            return DownloadError(f"{url} is not in the cache, and HF_HUB_OFFLINE forbids downloading it")
        case errors.GatedRepoError():
            return DownloadError(f"{url} is in a gated repository: ask for access on its page, and set HF_TOKEN")
        case errors.RepositoryNotFoundError():
            return DownloadError(f"{url} was not found: there is no repository {source.hub}, or it needs an HF_TOKEN")
        case errors.RevisionNotFoundError():
            return DownloadError(f"{url} was not found: {source.hub} has no revision {source.revision}")
        case errors.RemoteEntryNotFoundError():
            return DownloadError(f"{url} was not found: {source.hub} has no file {source.file}")
        case errors.HfHubHTTPError():
            refusal = http_error(url, error.response.status_code, error.response.reason_phrase)
            return PassingError(refusal) if RETRY.is_retry("GET", error.response.status_code) else refusal
        case errors.FileMetadataError():
            return DownloadError(f"{url} does not answer as a Hugging Face Hub does: check HF_ENDPOINT and any proxy")
        case ValueError():
            return DownloadError(f"{url} cannot be downloaded: {root_cause(error)}")
    if started:
        return DownloadError(f"the download from {url} was cut ({root_cause(error)}): run again")
    return PassingError(unreachable(url, error))
