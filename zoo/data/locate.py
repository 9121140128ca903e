"""Finding on disk the files that a list names."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from zoo.data.media import IMAGE_SUFFIXES, MEDIA_SUFFIXES, VIDEO_SUFFIXES, DataError

MAX_DEPTH = 16
MAX_ENTRIES = 20_000_000
_PUBLIC_ID = re.compile(r"(ilsvrc2012_val_\d{8})|([\w-]{11})_\d{6}_\d{6}")


def suffix(name: str) -> str:
    return name[name.rfind(".") :].lower() if "." in name else ""


def stem(path: str) -> str:
    """A file's name without its folder, its media suffix and its case."""
    name = path[path.rfind("/") + 1 :]
    if suffix(name) in MEDIA_SUFFIXES:
        name = name[: name.rfind(".")]
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def public_id(path: str) -> str | None:
    """The ImageNet validation name or the YouTube id in a path, which identifies it in any folder."""
    found = _PUBLIC_ID.fullmatch(stem(path))
    return (found[1] or found[2]) if found else None


def walk_media(root: Path, video: bool, ignored: list[str] | None = None) -> Iterator[str]:
    """The samples below `root`, as relative paths: images, or else clips and folders of frames.

    Hidden entries are passed over, and other files are added to `ignored`.
    """
    entries = 0
    pending: list[tuple[str, tuple[tuple[int, int], ...]]] = [("", ())]
    while pending:
        prefix, ancestors = pending.pop()
        status = (root / prefix).stat()
        if (identity := (status.st_dev, status.st_ino)) in ancestors:
            continue  # a link back to a folder above
        if len(ancestors) > MAX_DEPTH or entries > MAX_ENTRIES:
            raise DataError(f"{root} is over the limit of {MAX_DEPTH} folders deep or {MAX_ENTRIES:,} files")
        files, leaf = [], True
        with os.scandir(root / prefix) as scan:
            for entry in scan:
                entries += 1
                if entry.name.startswith(".") or entry.name == "__MACOSX":
                    continue
                if entry.is_dir():
                    pending.append((f"{prefix}{entry.name}/", (*ancestors, identity)))
                    leaf = False
                else:
                    files.append(entry.name)
        wanted = VIDEO_SUFFIXES if video else IMAGE_SUFFIXES
        samples = [prefix + name for name in files if suffix(name) in wanted]
        if video and prefix and leaf and not samples and any(suffix(name) in IMAGE_SUFFIXES for name in files):
            yield prefix[:-1]
        elif ignored is not None and len(samples) < len(files):
            ignored += [prefix + name for name in files if suffix(name) not in wanted]
        yield from samples


def locate(root: Path, names: list[str], video: bool, apart: bool) -> tuple[list[str | None], list[str]]:
    """Each name's path from `root`, or None, and notes on how they were found.

    Names that are not there as written are matched by their stem, where that cannot be another file:
    the folders must agree as far as both go, unless the name is a public id or, for a list that lies
    `apart` from its media, all rows share one folder.
    """
    listings: dict[str, frozenset[str]] = {}

    def exists(name: str) -> bool:
        folder, slash, base = name.rpartition("/")
        if (key := folder + slash) not in listings:
            try:
                listings[key] = frozenset(os.listdir(root / key))  # noqa: PTH208
            except (OSError, ValueError):
                listings[key] = frozenset()
        return base in listings[key]

    found: list[str | None] = [name if exists(name) else None for name in names]
    absent = [place for place, name in enumerate(found) if name is None]
    if 2 * len(absent) < len(names) and not apart:
        # The list is evidently right about the layout, so only look in the folder that it names.
        on_disk = [folder + base for folder in {_folder(names[place]) for place in absent} for base in listings[folder]]
        on_disk = [name for name in on_disk if suffix(name) in (VIDEO_SUFFIXES if video else IMAGE_SUFFIXES)]
    else:
        on_disk = list(walk_media(root, video)) if absent else []
    taken = set(found)
    by_stem: dict[str, list[str]] = {}
    for name in on_disk:
        if name not in taken:
            for key in {stem(name), public_id(name) or stem(name)}:
                by_stem.setdefault(key, []).append(name)
    one_folder = apart and bool(by_stem) and len({_folder(name) for name in names}) == 1
    for place in absent if by_stem else []:
        name = names[place]
        options = by_stem.get(stem(name)) or by_stem.get(public_id(name) or "", [])
        agreeing = [option for option in options if _folders_agree(name, option)]
        if not agreeing and (one_folder or public_id(name)):
            agreeing = options
        if len(agreeing) > 1:
            agreeing = [option for option in agreeing if suffix(option) == suffix(name)] or agreeing
        if len(agreeing) > 1:
            raise DataError(f"{name} could be {' or '.join(sorted(agreeing)[:2])} in {root}: give its full path")
        found[place] = agreeing[0] if agreeing else None
    moved = [place for place in absent if found[place]]
    for shared, count in Counter(found[place] for place in moved).most_common(1):
        if count > 1:
            raise DataError(f"{count} different rows of the list could all mean {root / str(shared)}")
    notes = [f"{len(moved):,} files were found by name, such as {names[p]} at {found[p]}" for p in moved[:1]]
    return found, notes


def _folder(name: str) -> str:
    return name[: name.rfind("/") + 1]


def _folders_agree(listed: str, actual: str) -> bool:
    first, second = (
        unicodedata.normalize("NFC", name).casefold().replace("_", " ").split("/")[-2::-1] for name in (listed, actual)
    )
    return all(a == b for a, b in zip(first, second, strict=False))
