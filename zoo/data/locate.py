"""Finding on disk the files that a list names."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from zoo.data.media import IMAGE_SUFFIXES, MEDIA_SUFFIXES, VIDEO_SUFFIXES, DataError

MAX_DEPTH = 16
MAX_ENTRIES = 20_000_000
_PUBLIC_ID = re.compile(r"(ilsvrc2012_val_\d{8})|([\w-]{11})_\d{6}_\d{6}")

_Identity = tuple[int, int]
"""A folder's device and inode."""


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
    match = _PUBLIC_ID.fullmatch(stem(path))
    if match is None:
        return None
    imagenet_name, youtube_id = match.groups()
    return imagenet_name or youtube_id


def walk_media(root: Path, video: bool, ignored: list[str] | None = None) -> Iterator[str]:
    """The samples below `root`, as relative paths: images, or else clips and folders of frames.

    Hidden entries are passed over, and other files are added to `ignored`.
    """
    wanted = _sample_suffixes(video)
    for folder in _walk(root):
        samples = [folder.prefix + name for name in folder.files if suffix(name) in wanted]
        if video and not samples and folder.could_be_a_clip():
            yield folder.prefix.removesuffix("/")
        elif ignored is not None and len(samples) < len(folder.files):
            ignored += [folder.prefix + name for name in folder.files if suffix(name) not in wanted]
        yield from samples


def _sample_suffixes(video: bool) -> frozenset[str]:
    return VIDEO_SUFFIXES if video else IMAGE_SUFFIXES


@dataclass(frozen=True)
class _Folder:
    prefix: str
    """Its path from the root, with a final slash. The root's own is empty."""
    files: list[str]
    has_subfolders: bool

    def could_be_a_clip(self) -> bool:
        """A folder of frames lies below the root, and holds images and no folders."""
        if not self.prefix or self.has_subfolders:
            return False
        return any(suffix(name) in IMAGE_SUFFIXES for name in self.files)


def _walk(root: Path) -> Iterator[_Folder]:
    """`root` and the folders below it, through links, without hidden entries."""
    entries = 0
    pending: list[tuple[str, tuple[_Identity, ...]]] = [("", ())]
    while pending:
        prefix, ancestors = pending.pop()
        status = (root / prefix).stat()
        identity = (status.st_dev, status.st_ino)
        if identity in ancestors:
            continue  # a link back to a folder above
        if len(ancestors) > MAX_DEPTH or entries > MAX_ENTRIES:
            raise DataError(f"{root} is over the limit of {MAX_DEPTH} folders deep or {MAX_ENTRIES:,} files")
        files = []
        has_subfolders = False
        with os.scandir(root / prefix) as scan:
            for entry in scan:
                entries += 1
                if entry.name.startswith(".") or entry.name == "__MACOSX":
                    continue
                if entry.is_dir():
                    pending.append((f"{prefix}{entry.name}/", (*ancestors, identity)))
                    has_subfolders = True
                else:
                    files.append(entry.name)
        yield _Folder(prefix, files, has_subfolders)


def locate(root: Path, names: list[str], video: bool, apart: bool) -> tuple[list[str | None], list[str]]:
    """Each name's path from `root`, or None, and notes on how they were found.

    Names that are not there as written are matched by their stem, where that cannot be another file:
    the folders must agree as far as both go, unless the name is a public id or, for a list that lies
    `apart` from its media, all rows share one folder.
    """
    listings = _Listings(root)
    paths = [name if listings.has(name) else None for name in names]
    absent = [place for place, path in enumerate(paths) if path is None]
    if not absent:
        return paths, []
    if 2 * len(absent) < len(names) and not apart:
        # The list is evidently right about the layout, so only look in the folders that it names.
        folders = {_folder(names[place]) for place in absent}
        beside = [folder + entry for folder in folders for entry in listings.of(folder)]
        on_disk = [path for path in beside if suffix(path) in _sample_suffixes(video)]
    else:
        on_disk = list(walk_media(root, video))
    taken = set(paths)
    unclaimed = _by_stem([path for path in on_disk if path not in taken])
    if not unclaimed:
        return paths, []
    any_folder = apart and len({_folder(name) for name in names}) == 1
    for place in absent:
        paths[place] = _match(root, names[place], unclaimed, any_folder)
    moved = [place for place in absent if paths[place]]
    if not moved:
        return paths, []
    [(commonest, count)] = Counter(paths[place] for place in moved).most_common(1)
    if count > 1:
        raise DataError(f"{count} different rows of the list could all mean {root / str(commonest)}")
    example = moved[0]
    return paths, [f"{len(moved):,} files were found by name, such as {names[example]} at {paths[example]}"]


class _Listings:
    """What the folders below a root hold. Each is read once, which is far faster than asking for every file."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._entries: dict[str, frozenset[str]] = {}

    def of(self, folder: str) -> frozenset[str]:
        if folder not in self._entries:
            try:
                self._entries[folder] = frozenset(os.listdir(self._root / folder))  # noqa: PTH208
            except (OSError, ValueError):
                self._entries[folder] = frozenset()
        return self._entries[folder]

    def has(self, path: str) -> bool:
        folder, slash, name = path.rpartition("/")
        return name in self.of(folder + slash)


def _by_stem(paths: list[str]) -> dict[str, list[str]]:
    """Each path under its stem, and under its public id if it has one."""
    groups: dict[str, list[str]] = {}
    for path in paths:
        for key in {stem(path), public_id(path) or stem(path)}:
            groups.setdefault(key, []).append(path)
    return groups


def _match(root: Path, name: str, by_stem: dict[str, list[str]], any_folder: bool) -> str | None:
    """The one file that a listed `name` can mean, if there is any."""
    namesakes = by_stem.get(stem(name)) or by_stem.get(public_id(name) or "", [])
    matches = [path for path in namesakes if _folders_agree(name, path)]
    if not matches and (any_folder or public_id(name)):
        matches = namesakes
    if len(matches) > 1:
        same_suffix = [path for path in matches if suffix(path) == suffix(name)]
        matches = same_suffix or matches
    if len(matches) > 1:
        raise DataError(f"{name} could be {' or '.join(sorted(matches)[:2])} in {root}: give its full path")
    return matches[0] if matches else None


def _folder(path: str) -> str:
    return path[: path.rfind("/") + 1]


def _folders_agree(listed: str, actual: str) -> bool:
    """From the file outwards, as far as both paths go."""
    pairs = zip(_folders_outwards(listed), _folders_outwards(actual), strict=False)
    return all(listed_folder == actual_folder for listed_folder, actual_folder in pairs)


def _folders_outwards(path: str) -> list[str]:
    plain = unicodedata.normalize("NFC", path).casefold().replace("_", " ")
    *folders, _ = plain.split("/")
    return folders[::-1]
