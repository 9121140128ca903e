"""Class files, which say what each number in a user's labels means."""

import json
import re
from pathlib import Path

from zoo.data.labels import SYNSET
from zoo.data.media import DataError
from zoo.data.text import content_lines, read_text

MAX_CLASS_FILE_BYTES = 8 << 20
_NUMBER_THEN_NAME = re.compile(r'"?(?:(\d{1,9})"?[\s,;:|]+)?(.*)')  # the number is optional


def read_class_file(path: Path) -> dict[int, str]:
    """What each number means in a user's labels: a name, a synset or both.

    Takes a row per class (with or without its number), a JSON list or map, and the devkit's meta.mat.
    """
    if not path.is_file():
        raise DataError(f"the class file {path} does not exist")
    if path.stat().st_size > MAX_CLASS_FILE_BYTES:
        raise DataError(f"{path} is larger than {MAX_CLASS_FILE_BYTES >> 20} MiB, the limit for a class file")
    with path.open("rb") as file:
        if file.read(6) == b"MATLAB":
            return _read_devkit_meta(path)
    text = read_text(path)
    if text.lstrip().startswith(("[", "{")):
        return _read_json_classes(path, text)
    return _read_class_rows(path, text)


def _read_class_rows(path: Path, text: str) -> dict[int, str]:
    _, lines = content_lines(path, text)
    rows = []
    for line in lines:
        if match := _NUMBER_THEN_NAME.fullmatch(line):
            number, name = match.groups()
            rows.append((number, name.strip(' \t",;')))
    if not rows:
        raise DataError(f"{path} is empty")
    numbered = [(int(number), name) for number, name in rows if number]
    if 2 * len(numbered) > len(rows):
        classes = dict(numbered)
        if len(classes) < len(numbered):
            raise DataError(f"{path} gives one number to several classes")
        return classes
    # Most rows have no number, so one that starts a row is part of its name, and the order gives the numbers.
    names = [f"{number} {name}" if number else name for number, name in rows]
    with_synset = [name for name in names if SYNSET.search(name)]
    return dict(enumerate(with_synset or names))


def _read_json_classes(path: Path, text: str) -> dict[int, str]:
    try:
        content = json.loads(text)
        pairs = enumerate(content) if isinstance(content, list) else content.items()
        classes = {}
        for key, value in pairs:
            number, name = (key, value) if str(key).isdecimal() else (value, key)
            index = int(number)
            classes[index] = " ".join(name) if isinstance(name, list) else str(name)
        return classes
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise DataError(f"{path} is not a JSON list of class names, or a map of names and numbers: {error}") from None


def _read_devkit_meta(path: Path) -> dict[int, str]:
    import scipy.io

    try:
        synsets = scipy.io.loadmat(path, squeeze_me=True)["synsets"]
        return {int(row["ILSVRC2012_ID"]): str(row["WNID"]) for row in synsets if not row["num_children"]}
    except Exception as error:  # SciPy has no one exception for a damaged file
        raise DataError(f"{path} is not the ILSVRC 2012 development kit's meta.mat: {error}") from None
