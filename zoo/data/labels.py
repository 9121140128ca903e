"""From what a label says (a name, a synset or a number) to the index of a model's output."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from checkpoints.classes import Classes
from checkpoints.errors import some
from zoo.data.media import DataError
from zoo.data.text import content_lines, read_text, simplify

NUMBERINGS = ("auto", "zero-based", "one-based", "devkit")
MAX_CLASS_FILE_BYTES = 8 << 20
_NUMBER = re.compile(r"([-+]?\d{1,12})(?:[.,]0+)?")
_SYNSET = re.compile(r"(?<![a-z0-9])n\d{8}(?!\d)", re.IGNORECASE)
_CLASS_ROW = re.compile(r'"?(?:(\d{1,9})"?[\s,;:|]+)?(.*)')


class LabelError(DataError):
    """One label is wrong. The reader adds where it stands."""

    def __init__(self, label: str, what: str) -> None:
        super().__init__(what)
        self.label = label


class Vocabulary:
    """A model's classes by every name that they go by."""

    def __init__(self, classes: Classes) -> None:
        self.classes = classes
        self._synsets = {synset: index for index, synset in enumerate(classes.synsets)}
        # From the most exact spelling to the loosest; the first that knows a name decides.
        self._exact = _group((name, index) for index, name in enumerate(classes.names))
        self._first = _group((classes.label(index), index) for index in range(len(classes)))
        self._loose = [_group((simplify(name), index) for index, name in enumerate(classes.names))]
        if classes.synsets:
            synonyms = [(n, index) for index, name in enumerate(classes.names) for n in name.split(",")]
            self._loose = [
                _group(
                    (simplify(name), index)
                    for index, full in enumerate(classes.names)
                    for name in {full, classes.label(index)}
                ),
                _group((simplify(name), index) for name, index in synonyms),
            ]

    def candidates(self, label: str) -> list[int]:
        if synsets := _SYNSET.findall(label) if self._synsets else []:
            found = {self._synsets.get(synset.lower()) for synset in synsets}
            if len(found) > 1:
                raise LabelError(label, "this is a multi-label list, and top-1 accuracy needs one label per file")
            return [index for index in found if index is not None]
        if exact := self._first.get(label) or self._exact.get(label):
            return exact
        return next((names[simplify(label)] for names in self._loose if simplify(label) in names), [])

    def index(self, label: str) -> int:
        found = self.candidates(label)
        if len(found) == 1:
            return found[0]
        if found:
            options = " and ".join(map(str, found))
            raise LabelError(label, f"{label!r} names classes {options}: use its number or its synset")
        parts = [part for part in re.split(r"[\s,;|\[\]]+", label) if part]
        if not parts:
            raise LabelError(label, "the label is empty, and an unlabelled file cannot be scored")
        if len(parts) > 1 and all(part.isdecimal() or self.candidates(part) for part in parts):
            raise LabelError(label, f"{label!r} is several labels: a multi-label list has no top-1 accuracy")
        examples = some([self.classes.label(index) for index in range(len(self.classes))], 3)
        raise LabelError(label, f"{label!r} is not one of the model's classes ({examples})")


def _group(pairs: Iterable[tuple[str, int]]) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for name, index in pairs:
        if index not in groups.setdefault(name, []):
            groups[name].append(index)
    return groups


def translate(
    labels: Iterable[str],
    vocabulary: Vocabulary,
    numbering: str,
    class_file: Mapping[int, str] | None,
    witnesses: Mapping[int, str],
) -> tuple[dict[str, int], list[str]]:
    """Each distinct label's class index, and notes on any translation.

    `witnesses` holds the labels that the data gives to files whose true class is known, by that class.
    """
    distinct = list(dict.fromkeys(labels))
    numbers = {label: int(found[1]) for label in distinct if (found := _NUMBER.fullmatch(label))}
    names = set(vocabulary.classes.names)
    if numbering == "auto" and class_file is None and names.issuperset(numbers):
        numbers = {}  # the classes are themselves called by numbers
    indices = {label: vocabulary.index(label) for label in distinct if label not in numbers}
    if not numbers:
        return indices, []
    if class_file is not None:
        for label, number in numbers.items():
            if number not in class_file:
                raise LabelError(label, f"the class file has no class {number}")
            named = vocabulary.candidates(class_file[number])
            indices[label] = number if number in named else _listed_class(vocabulary, label, class_file[number])
        return indices, ["numbers were translated through the class file"]
    classes = vocabulary.classes
    schemes = {
        "zero-based": range(len(classes)),
        "one-based": range(1, len(classes) + 1),
        "devkit": classes.devkit_ids,
    }
    notes = []
    if numbering == "auto":
        seen = {index: numbers[label] for index, label in witnesses.items() if label in numbers}
        numbering = _guess_numbering(schemes, set(numbers.values()), seen)
        if numbering == "one-based":
            notes.append("the labels are shifted by one (they count from 1), and were read so")
        elif numbering == "devkit":
            notes.append("the labels are in the ILSVRC development kit's numbering, and were translated")
    if not schemes[numbering]:
        raise DataError("only ImageNet has a development kit's numbering")
    meaning = {number: index for index, number in enumerate(schemes[numbering])}
    for label, number in numbers.items():
        if number not in meaning:
            span = f"{min(meaning)} to {max(meaning)}"
            raise LabelError(label, f"label {number} is outside the model's classes, {span} ({numbering})")
        indices[label] = meaning[number]
    return indices, notes


def _listed_class(vocabulary: Vocabulary, label: str, name: str) -> int:
    try:
        return vocabulary.index(name)
    except LabelError as error:
        raise LabelError(label, f"by the class file, {error}") from None


def _guess_numbering(schemes: Mapping[str, Sequence[int]], used: set[int], seen: Mapping[int, int]) -> str:
    for name, numbers in schemes.items():
        if numbers and seen and sum(numbers[index] == number for index, number in seen.items()) > len(seen) / 2:
            return name
    return "one-based" if max(used) == len(schemes["zero-based"]) and min(used) > 0 else "zero-based"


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
    matches = (_CLASS_ROW.fullmatch(line) for line in content_lines(path, text)[1])
    rows = [(found[1], found[2].strip(' \t",;')) for found in matches if found]
    if not rows:
        raise DataError(f"{path} is empty")
    numbered = [(int(number), name) for number, name in rows if number]
    if 2 * len(numbered) > len(rows):
        if len(dict(numbered)) < len(numbered):
            raise DataError(f"{path} gives one number to several classes")
        return dict(numbered)
    names = [f"{number} {name}" if number else name for number, name in rows]
    return dict(enumerate([name for name in names if _SYNSET.search(name)] or names))


def _read_json_classes(path: Path, text: str) -> dict[int, str]:
    try:
        content = json.loads(text)
        pairs = enumerate(content) if isinstance(content, list) else content.items()
        pairs = [(a, b) if str(a).isdecimal() else (b, a) for a, b in pairs]
        return {int(number): " ".join(name) if isinstance(name, list) else str(name) for number, name in pairs}
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise DataError(f"{path} is not a JSON list of class names, or a map of names and numbers: {error}") from None


def _read_devkit_meta(path: Path) -> dict[int, str]:
    import scipy.io

    try:
        synsets = scipy.io.loadmat(path, squeeze_me=True)["synsets"]
        return {int(row["ILSVRC2012_ID"]): str(row["WNID"]) for row in synsets if not row["num_children"]}
    except Exception as error:  # SciPy has no one exception for a damaged file
        raise DataError(f"{path} is not the ILSVRC 2012 development kit's meta.mat: {error}") from None
