"""Users' text files, in the encodings in which people and spreadsheets save them."""

from pathlib import Path

import chardet

from checkpoints.errors import ZooError

# A short file fits many encodings, so only these are told apart.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030")
_DOS_END_OF_FILE = "\x1a"


def decode(raw: bytes, path: Path, encoding: str | None, error: type[ZooError]) -> tuple[str, str]:
    """The text of the file `path`, with "\\n" ending its lines, and its encoding, which is detected unless given."""
    if encoding is None:
        detected = chardet.detect(
            raw.removesuffix(_DOS_END_OF_FILE.encode()),
            max_bytes=max(1, len(raw)),
            include_encodings=_ENCODINGS,
            prefer_superset=False,
            compat_names=False,
            no_match_encoding=None,
        )
        encoding = detected["encoding"]
    if encoding is None:
        raise error(f"{path} is not text in a known encoding: save it as UTF-8")
    try:
        text = raw.decode(encoding)
    except LookupError:
        raise error(f"unknown encoding {encoding!r}: name one such as utf-8, gb18030 or shift_jis") from None
    except ValueError as cause:
        raise error(f"{path} is not {encoding} text: {cause}") from None
    text = text.removeprefix("\ufeff").removesuffix(_DOS_END_OF_FILE)
    return text.replace("\r\n", "\n").replace("\r", "\n"), encoding
