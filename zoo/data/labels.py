"""From a name or a synset to the index of a model's output.

A name as it is written wins. Another spelling is taken only where it can mean one class alone.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable

from checkpoints.classes import Classes
from checkpoints.errors import some
from zoo.data.media import DataError

SYNSET = re.compile(r"(?<![a-z0-9])n\d{8}(?!\d)", re.IGNORECASE)
# What lies between two digits stays, since "1 2", "1-2" and "1.2" are not "12". So does the sign in "A-" and "-1".
_GAP = re.compile(r"[\s_]+")
_WORD_BREAK = re.compile(r"(?<!\d) | (?!\d)|(?<=[^\W\d])-(?=\w)|(?<=\d)-(?=[^\W\d])")
_MARKS = r".,:;/'\"()\[\]\u2018\u2019\u201c\u201d"
_MARK = re.compile(f"[{_MARKS}]")
_MARK_OR_HYPHEN = re.compile(rf"(?<!\d)[{_MARKS}-]|[{_MARKS}-](?!\d)")


class LabelError(DataError):
    """One label is wrong. The reader adds where it stands."""

    def __init__(self, label: str, what: str) -> None:
        super().__init__(what)
        self.label = label


def composed(name: str) -> str:
    """The same letters, whether typed or stored by macOS, which parts each from its accent."""
    return unicodedata.normalize("NFC", name)


def without_case_or_spacing(name: str) -> str:
    """By which "Arm_Wrestling" is "arm wrestling". Accents and symbols stay, so "C++" is not "C"."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return _WORD_BREAK.sub("", _GAP.sub(" ", folded)) or name


def _without_punctuation(name: str) -> str:
    """As in folders whose names were made safe for a shell: "massaging_person-s_head"."""
    return _MARK_OR_HYPHEN.sub("", without_case_or_spacing(name)) or name


class Vocabulary:
    """A model's classes by every name that they go by."""

    def __init__(self, classes: Classes) -> None:
        self.classes = classes
        self._synsets = {synset: index for index, synset in enumerate(classes.synsets)}
        names = [(name, index) for index, name in enumerate(classes.names)]
        synonyms = []
        if classes.synsets:  # each name is WordNet's list of synonyms, of which the first is the usual one
            synonyms = [(synonym, index) for name, index in names for synonym in name.split(",")]
            names += [(classes.label(index), index) for index in range(len(classes))]
        punctuated = [(name, index) for name, index in names + synonyms if _MARK.search(name)]
        self._exact = [_Spelling(str, names), _Spelling(composed, names)]
        self._loose = [
            _Spelling(without_case_or_spacing, names),
            _Spelling(without_case_or_spacing, synonyms),
            _Spelling(_without_punctuation, punctuated),
        ]

    def exact(self, label: str) -> list[int]:
        """The classes that have this synset, or this name to the letter."""
        synsets = SYNSET.findall(label) if self._synsets else []
        if not synsets:
            return _first_that_knows(self._exact, label)
        indices = {self._synsets.get(synset.lower()) for synset in synsets}
        if len(indices) > 1:
            raise LabelError(label, "this is a multi-label list, and top-1 accuracy needs one label per file")
        return [index for index in indices if index is not None]

    def candidates(self, label: str) -> list[int]:
        """The classes that `label` may mean."""
        return self.exact(label) or _first_that_knows(self._loose, label)

    def knows(self, label: str) -> bool:
        try:
            return bool(self.candidates(label))
        except LabelError:
            return False

    def index(self, label: str) -> int:
        """The one class that `label` means."""
        candidates = self.candidates(label)
        if len(candidates) == 1:
            return candidates[0]
        if candidates:
            options = " and ".join(map(str, candidates))
            names = " and ".join(repr(self.classes.names[index]) for index in candidates)
            remedy = "its number or its synset" if self._synsets else "its number, or its name to the letter"
            raise LabelError(label, f"{label!r} names classes {options} ({names}): use {remedy}")
        parts = [part for part in re.split(r"[\s,;|\[\]]+", label) if part]
        if not parts:
            raise LabelError(label, "the label is empty, and an unlabelled file cannot be scored")
        if len(parts) > 1 and all(part.isdecimal() or self.candidates(part) for part in parts):
            raise LabelError(label, f"{label!r} is several labels: a multi-label list has no top-1 accuracy")
        raise LabelError(label, f"{label!r} is not one of the model's classes ({self.examples()})")

    def name(self, index: int) -> str:
        """For a message."""
        return repr(self.classes.label(index))

    def examples(self) -> str:
        return some([self.classes.label(index) for index in range(len(self.classes))], 3)


class _Spelling:
    """The classes by their names, as one function spells them."""

    def __init__(self, spell: Callable[[str], str], names: Iterable[tuple[str, int]]) -> None:
        self._spell = spell
        self._indices: dict[str, set[int]] = {}
        for name, index in names:
            self._indices.setdefault(spell(name), set()).add(index)

    def classes_called(self, label: str) -> list[int]:
        return sorted(self._indices.get(self._spell(label), ()))


def _first_that_knows(spellings: Iterable[_Spelling], label: str) -> list[int]:
    for spelling in spellings:
        if indices := spelling.classes_called(label):
            return indices
    return []
