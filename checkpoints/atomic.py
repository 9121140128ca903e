"""Writes that a reader sees whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside `target`; the file or folder made there becomes `target` on success.

    A file replaces an existing one. A folder only takes the place of nothing or of an empty folder.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        yield draft
        for file in draft.rglob("*") if draft.is_dir() else [draft]:
            descriptor = os.open(file, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        draft.replace(target)
    except OSError as error:
        if error.filename is None or str(error.filename).startswith(str(draft)):
            error.filename, error.filename2 = str(target), None
        raise
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    with replacing(target) as draft:
        content = text.encode(errors="backslashreplace")
        draft.write_bytes(content)
        if draft.read_bytes() != content:
            raise not_read_back(target)


def not_read_back(target: Path) -> OSError:
    return OSError(errno.EIO, "it does not read back as it was written, so the disk may be full", str(target))
