"""Whether a file holds classes or samples. Either may be called labels.txt, and either may be damaged."""

import json
import re
from pathlib import Path

from zoo.data.cells import MEDIA_SUFFIX, is_media
from zoo.data.class_files import MAX_CLASS_FILE_BYTES, ClassFile, read_class_file
from zoo.data.labels import Vocabulary
from zoo.data.lists import parse_list
from zoo.data.locate import MediaFolder
from zoo.data.media import DataError
from zoo.data.tables import parse_table
from zoo.data.text import TextFile, read_text

_ROWS_TO_TRY = 200


def lists_classes(path: Path, vocabulary: Vocabulary, encoding: str | None) -> bool:
    """Whether a file that was given as a list holds the model's classes, and no labelled files."""
    try:
        names = list(read_class_file(path, encoding).names.values())
    except DataError:
        return False
    if len(names) > 2 * len(vocabulary.classes) or _mostly_media(names):
        return False
    known = {name for name in names if not name.isdecimal() and vocabulary.knows(name)}
    # In a class list nothing stands before the synset; in a list of files the file does.
    return len(known) > 0.9 * len(names) and not re.search(r"[\s,;]n\d{8}\b", names[-1])


def is_class_file(path: Path, media: MediaFolder, encoding: str | None) -> bool:
    """One that can be read."""
    try:
        return _as_class_file(path, media, encoding) is not None
    except DataError:
        return False


def class_file_beside(path: Path, media: MediaFolder, encoding: str | None) -> ClassFile | None:
    """None for a list of samples. A file that is neither may hold what the numbers mean, so it comes with its fault."""
    try:
        return _as_class_file(path, media, encoding)
    except DataError as error:
        return None if _lists_samples(path, media, encoding) else ClassFile(path, {}, fault=str(error))


def _as_class_file(path: Path, media: MediaFolder, encoding: str | None) -> ClassFile | None:
    """None for a file that reads as classes, and yet lists samples. One that does not read so is a DataError."""
    class_file = read_class_file(path, encoding)
    names = list(class_file.names.values())
    if _mostly_media(names):
        return None
    if _mostly_repeats(names):
        if not class_file.is_numbered and _is_written_again(names) and len(names) != len(media.samples):
            raise DataError(f"{path} lists its classes more than once")
        return None
    try:
        table = parse_table(read_text(path, encoding), media)
    except DataError:
        return class_file
    all_differ = len(set(names)) == len(names)
    if not table.files:  # bare numbers
        return class_file if all_differ else None
    if not table.labels:
        return None if "/" in names[0] and media.count_by_stem(table.files) else class_file
    files = set(table.files[:_ROWS_TO_TRY])
    if all_differ and class_file.is_numbered and min(class_file.names) <= 1 and all(map(str.isdecimal, files)):
        # "0 rose" is the label of 0.jpg only if there is a row for every sample.
        return None if all(map(media.has_stem, files)) and len(media.samples) <= len(table.files) else class_file
    return None if 2 * media.count_by_stem(files) > len(files) else class_file


def _is_written_again(names: list[str]) -> bool:
    """As by a script that appends to its file, and may have been stopped."""
    once = list(dict.fromkeys(names))
    goes_round = all(name == once[place % len(once)] for place, name in enumerate(names))
    return len(once) > 1 and not all(map(str.isdecimal, once)) and goes_round


def _lists_samples(path: Path, media: MediaFolder, encoding: str | None) -> bool:
    """In any form, even one that is not read as a list. Under a name such as classes.csv, that takes more evidence."""
    is_called_labels = path.name.lower().startswith("label")
    if is_called_labels and path.stat().st_size > MAX_CLASS_FILE_BYTES:
        return True
    try:
        file = read_text(path, encoding)
        content = _json_content(file)
        rows = list(map(str, content)) if content else file.lines.contents
        if len(rows) > 1 and _mostly_media(rows[:_ROWS_TO_TRY]):
            words = re.split(r"[\s,;|\"']+", file.text)
            return is_called_labels or media.count_by_stem(filter(is_media, words)) > 0
        if not is_called_labels:
            return False
        if isinstance(content, dict):
            return _are_samples(list(content), list(map(str, content.values())), media)
        table = parse_list(file, media)
    except DataError:
        return False
    return bool(table.labels) and _are_samples(table.files, table.labels[0], media)


def _json_content(file: TextFile) -> list[object] | dict[str, object] | None:
    try:
        content = json.loads(file.text)
    except (ValueError, RecursionError):
        return None
    return content if isinstance(content, list | dict) else None


def _are_samples(files: list[str], labels: list[str], media: MediaFolder) -> bool:
    first_files = files[:_ROWS_TO_TRY]
    if _mostly_media(first_files):
        return True
    if 2 * media.count_by_stem(first_files) <= len(first_files):
        return False
    if not all(map(str.isdecimal, first_files)):
        return True
    # "0 rose" is a class, whether or not there is a 0.jpg, unless the numbers differ and the names repeat.
    has_every_sample = len(files) >= len(media.samples)
    names_repeat = _mostly_repeats(labels) or (has_every_sample and len(set(labels)) < len(labels))
    return names_repeat and len(set(files)) == len(files)


def _mostly_repeats(names: list[str]) -> bool:
    return 2 * len(set(names)) <= len(names)


def _mostly_media(rows: list[str]) -> bool:
    return 2 * sum(MEDIA_SUFFIX.search(row) is not None for row in rows) > len(rows)
