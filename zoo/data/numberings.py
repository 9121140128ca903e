"""Labels that are numbers: the ways in which they may count, and the choice among those.

The plain way wins if it fits every label and every clue. Another is taken only if it alone does.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from zoo.data.class_files import ClassFile
from zoo.data.clues import Clue
from zoo.data.labels import LabelError, Vocabulary
from zoo.data.media import DataError

_NUMBER = re.compile(r"([-+]?\d{1,12})(?:[.,]0+)?")
_FIRST_NUMBERS = {"zero-based": 0, "one-based": 1}
MAY_COUNT_FROM_1 = "the labels were counted from 0, though none is 0: if that is wrong, pass --numbering one-based"
_TRANSLATION_NOTES = {
    "one-based": "the labels are shifted by one (they count from 1), and were read so",
    "devkit": "the labels are in the ILSVRC development kit's numbering, and were translated",
}


def numbers_among(labels: Iterable[str]) -> dict[str, int]:
    """The value of each label that has one. A spreadsheet's "3.0" is 3."""
    return {label: int(match[1]) for label in labels if (match := _NUMBER.fullmatch(label))}


@dataclass(frozen=True, kw_only=True)
class Numbering:
    name: str
    """As --numbering takes it."""
    index_of: Callable[[str, int], int]
    """The class of a label and its value. Raises LabelError if there is none."""
    is_plain: bool = False
    """Whether it takes the labels just as they stand."""
    needs_clues: bool = False
    """Whether to fit every label is too little to show that it is meant."""


@dataclass(frozen=True)
class NumbersRead:
    numbering: str
    indices: dict[str, int]
    notes: list[str] = field(default_factory=list)


class Numbers:
    """The numbers among one column's labels."""

    def __init__(self, values: Mapping[str, int], vocabulary: Vocabulary, class_file: ClassFile | None) -> None:
        self._values = values
        self._vocabulary = vocabulary
        self._class_file = class_file
        self._named: dict[int, list[int]] = {}
        """The classes that are called by a number, by that number."""
        for index, name in enumerate(vocabulary.classes.names):
            for value in numbers_among([name]).values():
                self._named.setdefault(value, []).append(index)

    def read_as(self, name: str) -> NumbersRead:
        """As the user says."""
        if name == "names":
            return NumbersRead(name, self._apply(self._as_names()))
        if self._class_file:
            return NumbersRead(name, self._apply(self._through(self._class_file, name)))
        return NumbersRead(name, self._apply(self._as_indices(name)))

    def read_by(self, clues: Sequence[Clue], known_images: Sequence[Clue]) -> NumbersRead:
        """All the `clues` must agree with it. Of the `known_images` most suffice, since some lists correct those."""
        numberings = self._possible()
        fitting, faults = self._try_each(numberings)
        if not fitting:
            raise faults[0]
        notes = []
        by_images = {way: indices for way, indices in fitting.items() if _most_agree(known_images, indices)}
        if known_images and not by_images:
            notes.append("under no numbering do the labels agree with ImageNet's own for the same images")
        agreeing = {way: indices for way, indices in (by_images or fitting).items() if not _against(clues, indices)}

        first = numberings[0]
        is_supported = bool(by_images) or len({clue.label for clue in clues}) > 1
        if first in agreeing and first.is_plain:
            return NumbersRead(first.name, agreeing[first], notes + self._doubts(first, agreeing))
        if first in fitting and first.is_plain and first.name == "names":  # no clue outweighs an exact name
            raise self._refusal(first, fitting, faults, clues)
        if not is_supported:
            agreeing = {way: indices for way, indices in agreeing.items() if not way.needs_clues}
        rivals = agreeing if is_supported else {way: fitting[way] for way in fitting if not way.needs_clues}
        if agreeing and len(_distinct(rivals)) == 1:
            way, indices = next(iter(agreeing.items()))
            if way.name in _TRANSLATION_NOTES and not way.is_plain:
                notes.append(_TRANSLATION_NOTES[way.name])
            return NumbersRead(way.name, indices, notes)
        raise self._refusal(first, fitting, faults, clues)

    def _possible(self) -> list[Numbering]:
        """The likeliest first."""
        if class_file := self._class_file:
            own = self._through(class_file, None)
            if min(class_file.names) > 1:
                return [own]
            return [own, self._through(class_file, "one-based" if own.name == "zero-based" else "zero-based")]
        names = ["zero-based", "one-based", *(["devkit"] if self._vocabulary.classes.devkit_ids else [])]
        if self._named.keys().isdisjoint(self._values.values()):
            return list(map(self._as_indices, names))
        # Some labels are also the names of classes, so as indices they are no longer plain.
        as_names = self._as_names()
        all_are_names = set(self._values.values()) <= self._named.keys()
        as_indices = [self._as_indices(name) for name in names]
        if not all_are_names and self._names_are_their_own_indices():
            return as_indices
        return [as_names, *(replace(way, is_plain=False, needs_clues=not all_are_names) for way in as_indices)]

    def _names_are_their_own_indices(self) -> bool:
        return all(self._named.get(value, [value]) == [value] for value in self._values.values())

    def _as_names(self) -> Numbering:
        def index_of(label: str, value: int) -> int:
            indices = self._vocabulary.exact(label) or self._named.get(value, [])
            if len(indices) != 1:
                what = "several" if indices else "none"
                raise LabelError(
                    label, f"{label!r} names {what} of the model's classes ({self._vocabulary.examples()})"
                )
            return indices[0]

        return Numbering(name="names", index_of=index_of, is_plain=all(map(self._vocabulary.exact, self._values)))

    def _as_indices(self, name: str) -> Numbering:
        classes = self._vocabulary.classes
        numbers: Sequence[int] = classes.devkit_ids
        if name in _FIRST_NUMBERS:
            numbers = range(_FIRST_NUMBERS[name], _FIRST_NUMBERS[name] + len(classes))
        elif not numbers:
            raise DataError("only ImageNet has a development kit's numbering")
        indices = {number: index for index, number in enumerate(numbers)}

        def index_of(label: str, value: int) -> int:
            if value not in indices:
                span = f"{min(indices)} to {max(indices)}"
                raise LabelError(label, f"label {value} is outside the model's classes, {span} ({name})")
            return indices[value]

        return Numbering(name=name, index_of=index_of, is_plain=name == "zero-based", needs_clues=name == "devkit")

    def _through(self, class_file: ClassFile, name: str | None) -> Numbering:
        """Under a `name`, the file's first class is label 0 or label 1, whatever its own number."""
        lowest = min(class_file.names)
        own_name = "one-based" if lowest == 1 else "zero-based"
        if name in _FIRST_NUMBERS and lowest > 1:
            raise DataError(f"{class_file.path} numbers its classes from {lowest}, which is not --numbering {name}")
        shift = lowest - _FIRST_NUMBERS[name] if name in _FIRST_NUMBERS else 0
        if class_file.starts_with_the_background:
            shift = 0

        def index_of(label: str, value: int) -> int:
            if value + shift not in class_file.names:
                raise LabelError(label, f"the class file {class_file.path} has no class {value}")
            class_name = class_file.names[value + shift]
            place = value + shift - min(lowest, 1)
            try:
                if place in self._vocabulary.candidates(class_name):  # this settles a name that several classes share
                    return place
                return self._vocabulary.index(class_name)
            except LabelError as error:
                raise LabelError(label, f"by the class file {class_file.path}, {error}") from None

        needs_clues = shift != 0 and class_file.is_numbered
        return Numbering(name=name or own_name, index_of=index_of, is_plain=shift == 0, needs_clues=needs_clues)

    def _apply(self, way: Numbering) -> dict[str, int]:
        return {label: way.index_of(label, value) for label, value in self._values.items()}

    def _try_each(self, ways: list[Numbering]) -> tuple[dict[Numbering, dict[str, int]], list[LabelError]]:
        """The classes under each way that has one for every label, and why the others have not."""
        fitting = {}
        faults = []
        for way in ways:
            try:
                fitting[way] = self._apply(way)
            except LabelError as fault:
                faults.append(fault)
        return fitting, faults

    def _doubts(self, chosen: Numbering, agreeing: Mapping[Numbering, dict[str, int]]) -> list[str]:
        may_count_from_1 = chosen.name == "zero-based" and any(way.name == "one-based" for way in agreeing)
        if may_count_from_1 and not (self._class_file and self._class_file.is_numbered):
            return [MAY_COUNT_FROM_1]
        return []

    def _refusal(
        self,
        first: Numbering,
        fitting: Mapping[Numbering, dict[str, int]],
        faults: list[LabelError],
        clues: Sequence[Clue],
    ) -> LabelError:
        """Names two readings of one label, and the flag that decides."""
        name = self._vocabulary.name
        (way, indices), *others = _distinct(fitting)
        if against := _against(clues, indices):
            return contradiction(against[0], indices, self._vocabulary, way.name)
        if first not in fitting:
            label = faults[0].label
            other = f"read as {way.name} it is {name(indices[label])}"
            return LabelError(label, f"{faults[0]}, while {other}: if that is meant, pass --numbering {way.name}")
        other_way, other_indices = others[0]
        label = next(label for label in indices if indices[label] != other_indices[label])
        return LabelError(
            label,
            f"label {label} is {name(indices[label])} with --numbering {way.name}, and "
            f"{name(other_indices[label])} with --numbering {other_way.name}: pass the one that is meant",
        )


def contradiction(clue: Clue, indices: Mapping[str, int], vocabulary: Vocabulary, numbering: str) -> LabelError:
    remedy = clue.remedy or f"to go by the label, pass --numbering {numbering}; to say what each means, --classes"
    by_label = vocabulary.name(indices[clue.label])
    by_clue = vocabulary.name(clue.index)
    return LabelError(clue.label, f"label {clue.label} is {by_label}, and {clue.source} says {by_clue}: {remedy}")


def _against(clues: Sequence[Clue], indices: Mapping[str, int]) -> list[Clue]:
    return [clue for clue in clues if indices[clue.label] != clue.index]


def _most_agree(clues: Sequence[Clue], indices: Mapping[str, int]) -> bool:
    return 2 * len(_against(clues, indices)) < len(clues)


def _distinct(ways: Mapping[Numbering, dict[str, int]]) -> list[tuple[Numbering, dict[str, int]]]:
    """Of several that give the same classes, the first."""
    distinct: list[tuple[Numbering, dict[str, int]]] = []
    for way, indices in ways.items():
        if all(indices != earlier for _, earlier in distinct):
            distinct.append((way, indices))
    return distinct
