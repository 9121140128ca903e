"""Text files as people and spreadsheets save them."""

import codecs
import re
from pathlib import Path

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


def read_text(path: Path) -> str:
    """UTF-8 or UTF-16, with or without a byte-order mark; failing those, Windows-1252."""
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path} is larger than {MAX_BYTES >> 30} GiB, the limit for a list")
    raw = path.read_bytes()
    for signature, what in _SIGNATURES.items():
        if raw.startswith(signature):
            raise DataError(f"{path} is {what}")
    for encoding in _likely_encodings(raw):
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text
    raise DataError(f"{path} is not text in a known encoding: save it as UTF-8")


def _likely_encodings(raw: bytes) -> list[str]:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return ["utf-16"]
    # Without a mark, UTF-16 shows in the zero half of its first character.
    if raw[:1] == b"\0":
        return ["utf-16-be"]
    if raw[1:2] == b"\0":
        return ["utf-16-le"]
    return ["utf-8-sig", "cp1252"]


def content_lines(path: Path, text: str) -> tuple[list[int], list[str]]:
    """The lines that say something, and their numbers. Blank rows and `# comments` do not."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if max(map(len, lines)) > MAX_LINE:
        raise DataError(f"{path} has a line of over {MAX_LINE:,} characters, so it is not a list of files")
    numbers = []
    contents = []
    for number, line in enumerate(lines, 1):
        if line.strip(_FILLER) and not line.startswith("# "):
            numbers.append(number)
            contents.append(line.strip(" \xa0\ufeff"))
    return numbers, contents


def simplify(name: str) -> str:
    """A name without its case, spacing and punctuation: "Arm_Wrestling" is "arm wrestling"."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name
