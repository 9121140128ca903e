"""tar and tar.gz archives. They are read into memory, so no member is ever written anywhere."""

import gzip
import io
import tarfile
import zlib
from pathlib import PurePosixPath
from typing import IO

from checkpoints.formats.blobs import MAX_TENSORS, FormatError, Reader, cut_short, damaged, unpacked_limit

_CHUNK = 1 << 20


class _Metered(io.RawIOBase):
    """Reads in small pieces up to a limit, so that memory follows the real bytes and not a header's claim."""

    def __init__(self, file: IO[bytes] | gzip.GzipFile, limit: int) -> None:
        self._file, self._limit, self.count = file, limit, 0

    def read(self, size: int = -1) -> bytes:
        chunk = self._file.read(min(size, _CHUNK))
        self.count += len(chunk)
        if self.count > self._limit:
            raise FormatError(f"unpacks to more than {self._limit:,} bytes, the limit for its size")
        return chunk


def read_archive(reader: Reader) -> dict[str, bytes]:
    """The regular files by their paths."""
    compressed = reader.read(2) == b"\x1f\x8b"
    reader.file.seek(0)
    limit = unpacked_limit(reader.size) if compressed else reader.size
    source = _Metered(gzip.GzipFile(fileobj=reader.file, mode="rb") if compressed else reader.file, limit)
    files = {}
    try:
        with tarfile.open(fileobj=source, mode="r|", bufsize=1 << 16) as archive:
            for count, member in enumerate(archive):
                path = PurePosixPath(member.name)
                if path.is_absolute() or ".." in path.parts:
                    raise FormatError(f"has a member that points outside the archive, {member.name!r}")
                if count > MAX_TENSORS:
                    raise FormatError(f"has more than {MAX_TENSORS:,} members, the limit")
                if member.isdir():
                    continue
                if not member.isreg() or member.issparse():
                    raise FormatError(f"has a member that is a link or a special file, {member.name!r}")
                if not 0 <= member.size <= limit:
                    raise cut_short(f"{member.name} declares {member.size:,} bytes")
                content, stream = io.BytesIO(), archive.extractfile(member)
                while stream and (chunk := stream.read(_CHUNK)):
                    content.write(chunk)
                files[str(path)] = content.getvalue()
            end = archive.offset
        while source.read(_CHUNK):  # gzip checks its checksum at the very end
            pass
    except (tarfile.TarError, EOFError) as error:
        if isinstance(error, EOFError) or "end of data" in str(error) or "truncated" in str(error):
            raise cut_short("the archive ends inside a member") from None
        raise damaged(f"it is not a valid tar archive ({error})") from None
    except (gzip.BadGzipFile, zlib.error, ValueError, OverflowError, IndexError, RecursionError) as error:
        raise damaged(f"it does not unpack ({error})") from None
    if source.count < end + tarfile.BLOCKSIZE:
        raise cut_short("the archive's closing block is missing")
    return files
