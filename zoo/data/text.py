"""A list or a class file as text, and the lines of it that say something."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from checkpoints.text import decode
from zoo.data.media import DataError

MAX_BYTES = 1 << 30
MAX_LINE = 20_000
_SIGNATURES = {
    b"PK\x03\x04": "a zip archive or a spreadsheet: unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel file: save the sheet as CSV",
    b"\x1f\x8b": "compressed: unpack it first",
    b"\xff\xd8\xff": "an image, not a list or a folder: `zoo predict` classifies single files",
    b"\x89PNG": "an image, not a list or a folder: `zoo predict` classifies single files",
}
_FILLER = ' \t,;|"\xa0\ufeff\x1a'


@dataclass(frozen=True)
class Lines:
    numbers: list[int]
    """Where each of `contents` stands in its file, counted from 1."""
    contents: list[str]
    comments: int
    """How many lines start with "# ". They are not among the contents, and nor are blank rows."""


@dataclass(frozen=True)
class TextFile:
    path: Path
    text: str
    encoding: str

    @cached_property
    def lines(self) -> Lines:
        lines = self.text.split("\n")
        if max(map(len, lines)) > MAX_LINE:
            raise DataError(f"{self.path} has a line of over {MAX_LINE:,} characters, so it is not a list of files")
        numbers = []
        contents = []
        comments = 0
        for number, line in enumerate(lines, 1):
            if line.startswith("# "):
                comments += 1
            elif line.strip(_FILLER):
                numbers.append(number)
                contents.append(line.strip(" \xa0\ufeff"))
        return Lines(numbers, contents, comments)


def read_text(path: Path, encoding: str | None) -> TextFile:
    if not path.is_file():
        raise DataError(f"{path} is not a regular file")
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path} is larger than {MAX_BYTES >> 30} GiB, the limit for a list")
    raw = path.read_bytes()
    for signature, what in _SIGNATURES.items():
        if raw.startswith(signature):
            raise DataError(f"{path} is {what}")
    return TextFile(path, *decode(raw, path, encoding, DataError))
