"""Telling containers apart by their first bytes. File names lie: TSM_final.pdparams is no pickle."""

from typing import Literal

from checkpoints.formats.blobs import FormatError, cut_short

Kind = Literal["tar", "zip", "safetensors", "pickle", "stream", "pir", "legacy"]


def sniff(head: bytes) -> Kind | None:
    """The container that starts with these 512 bytes."""
    if head.startswith(b"\x1f\x8b\x08") or head[257:262] == b"ustar":
        return "tar"
    if head.startswith(b"PK\x03\x04"):
        return "zip"
    if head[4:9] == b"\0\0\0\0{":
        return "safetensors"
    if head[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"):
        return "pickle"
    if head.startswith(b"\0\0\0\0") and not any(head[5:12]):
        return "stream"
    if _text(head).startswith(b"{") and (b'"base_code"' in head or b'"regions"' in head):
        return "pir"
    # A ProgramDesc opens with its first block, whose index is 0 and whose parent comes next.
    if head.startswith(b"\n") and b"\x08\x00\x10" in head[2:9]:
        return "legacy"
    return None


def not_a_checkpoint(head: bytes) -> FormatError:
    text = _text(head).lower()
    if not head:
        return FormatError("is empty")
    if text.startswith(b"version https://git-lfs"):
        return FormatError("is a Git LFS pointer, not the weights: run `git lfs pull` in its repository")
    if text.startswith(b"<"):
        page = "an XML" if text.startswith(b"<?xml") and b"<html" not in text else "an HTML"
        return FormatError(f"is {page} page, not weights: the server probably answered with an error or a sign-in")
    if text.startswith((b"{", b"[")):
        return FormatError("is JSON text, but neither weights nor a Paddle program")
    if len(head) < 16:
        return cut_short(f"it has {len(head)} bytes")
    return FormatError(f"is not a checkpoint in any known format: it starts with {head[:16]!r}")


def _text(head: bytes) -> bytes:
    return head.removeprefix(b"\xef\xbb\xbf").lstrip()
