"""From what a label says (a name, a synset or a number) to the index of a model's output."""

import re
from collections.abc import Iterable, Mapping, Sequence

from checkpoints.classes import Classes
from checkpoints.errors import some
from zoo.data.media import DataError
from zoo.data.text import simplify

NUMBERINGS = ("auto", "zero-based", "one-based", "devkit")
_NUMBER = re.compile(r"([-+]?\d{1,12})(?:[.,]0+)?")
SYNSET = re.compile(r"(?<![a-z0-9])n\d{8}(?!\d)", re.IGNORECASE)
_TRANSLATION_NOTES = {
    "one-based": "the labels are shifted by one (they count from 1), and were read so",
    "devkit": "the labels are in the ILSVRC development kit's numbering, and were translated",
}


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
        full_names = [(name, index) for index, name in enumerate(classes.names)]
        short_names = [(classes.label(index), index) for index in range(len(classes))]
        # From the most exact spelling to the loosest; the first that knows a name decides.
        self._as_written = [_group(short_names), _group(full_names)]
        if classes.synsets:
            synonyms = [(synonym, index) for name, index in full_names for synonym in name.split(",")]
            self._simplified = [_group_simplified(full_names + short_names), _group_simplified(synonyms)]
        else:
            self._simplified = [_group_simplified(full_names)]

    def candidates(self, label: str) -> list[int]:
        """The classes that `label` may mean."""
        synsets = SYNSET.findall(label) if self._synsets else []
        if synsets:
            indices = {self._synsets.get(synset.lower()) for synset in synsets}
            if len(indices) > 1:
                raise LabelError(label, "this is a multi-label list, and top-1 accuracy needs one label per file")
            return [index for index in indices if index is not None]
        for names in self._as_written:
            if label in names:
                return names[label]
        simplified = simplify(label)
        for names in self._simplified:
            if simplified in names:
                return names[simplified]
        return []

    def index(self, label: str) -> int:
        """The one class that `label` means."""
        candidates = self.candidates(label)
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            options = " and ".join(map(str, candidates))
            raise LabelError(label, f"{label!r} names classes {options}: use its number or its synset")
        parts = [part for part in re.split(r"[\s,;|\[\]]+", label) if part]
        if not parts:
            raise LabelError(label, "the label is empty, and an unlabelled file cannot be scored")
        if len(parts) > 1 and all(part.isdecimal() or self.candidates(part) for part in parts):
            raise LabelError(label, f"{label!r} is several labels: a multi-label list has no top-1 accuracy")
        examples = some([self.classes.label(index) for index in range(len(self.classes))], 3)
        raise LabelError(label, f"{label!r} is not one of the model's classes ({examples})")


def _group(pairs: Iterable[tuple[str, int]]) -> dict[str, list[int]]:
    """The classes that go by each name, in order."""
    groups: dict[str, set[int]] = {}
    for name, index in pairs:
        groups.setdefault(name, set()).add(index)
    return {name: sorted(indices) for name, indices in groups.items()}


def _group_simplified(pairs: Iterable[tuple[str, int]]) -> dict[str, list[int]]:
    return _group((simplify(name), index) for name, index in pairs)


def translate(
    labels: Iterable[str],
    vocabulary: Vocabulary,
    numbering: str,
    class_file: Mapping[int, str] | None,
    known_labels: Mapping[int, str],
) -> tuple[dict[str, int], list[str]]:
    """Each distinct label's class index, and notes on any translation.

    `known_labels` holds the labels that the data gives to files whose true class is known, by that class.
    """
    distinct = list(dict.fromkeys(labels))
    numbers = _numbers_among(distinct)
    if numbering == "auto" and class_file is None and set(vocabulary.classes.names).issuperset(numbers):
        numbers = {}  # the classes are themselves called by numbers
    indices = {label: vocabulary.index(label) for label in distinct if label not in numbers}
    if not numbers:
        return indices, []
    if class_file is not None:
        for label, number in numbers.items():
            indices[label] = _by_class_file(label, number, class_file, vocabulary)
        return indices, ["numbers were translated through the class file"]
    notes = []
    if numbering == "auto":
        known_numbers = {index: numbers[label] for index, label in known_labels.items() if label in numbers}
        numbering = _guess_numbering(vocabulary.classes, set(numbers.values()), known_numbers)
        if numbering in _TRANSLATION_NOTES:
            notes.append(_TRANSLATION_NOTES[numbering])
    indices.update(_by_numbering(numbers, numbering, vocabulary.classes))
    return indices, notes


def _numbers_among(labels: Iterable[str]) -> dict[str, int]:
    numbers = {}
    for label in labels:
        if match := _NUMBER.fullmatch(label):
            numbers[label] = int(match[1])
    return numbers


def _by_class_file(label: str, number: int, class_file: Mapping[int, str], vocabulary: Vocabulary) -> int:
    if number not in class_file:
        raise LabelError(label, f"the class file has no class {number}")
    name = class_file[number]
    if number in vocabulary.candidates(name):  # the number settles a name that several classes share
        return number
    try:
        return vocabulary.index(name)
    except LabelError as error:
        raise LabelError(label, f"by the class file, {error}") from None


def _numberings(classes: Classes) -> dict[str, Sequence[int]]:
    """For each numbering, the numbers that it gives to the classes, in the model's order."""
    return {"zero-based": range(len(classes)), "one-based": range(1, len(classes) + 1), "devkit": classes.devkit_ids}


def _by_numbering(numbers: Mapping[str, int], numbering: str, classes: Classes) -> dict[str, int]:
    class_numbers = _numberings(classes)[numbering]
    if not class_numbers:
        raise DataError("only ImageNet has a development kit's numbering")
    index_of = {number: index for index, number in enumerate(class_numbers)}
    for label, number in numbers.items():
        if number not in index_of:
            span = f"{min(index_of)} to {max(index_of)}"
            raise LabelError(label, f"label {number} is outside the model's classes, {span} ({numbering})")
    return {label: index_of[number] for label, number in numbers.items()}


def _guess_numbering(classes: Classes, used: set[int], known_numbers: Mapping[int, int]) -> str:
    """The one that most of the files of known class agree with, or else the one that the numbers' range suggests."""
    for numbering, class_numbers in _numberings(classes).items():
        if class_numbers:
            agreeing = sum(class_numbers[index] == number for index, number in known_numbers.items())
            if agreeing > len(known_numbers) / 2:
                return numbering
    if max(used) == len(classes) and min(used) > 0:
        return "one-based"
    return "zero-based"
