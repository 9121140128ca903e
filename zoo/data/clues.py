"""What a data set says of its classes besides its labels: its folders, and images that are known."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from checkpoints.classes import Classes
from zoo.data.labels import Vocabulary, composed
from zoo.data.locate import stem
from zoo.data.split_words import is_split
from zoo.data.splits import imagenet_val_name


@dataclass(frozen=True)
class Clue:
    """That one label stands for one class."""

    label: str
    index: int
    source: str
    """For a message, such as "the folder ant"."""
    remedy: str | None = None
    """What settles a contradiction, if --numbering does not."""


class ClassFolders:
    """The folders of a list's files that are named like classes."""

    def __init__(self, files: list[str], labels: list[str], vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        rows = Counter(zip((file.rpartition("/")[0] for file in files), labels, strict=True))
        folders = {folder for folder, _ in rows}
        # Numbers also name shards and takes, so they count only where every folder has a class's.
        self._numbers_count = all(vocabulary.knows(folder.rpartition("/")[2]) for folder in folders if folder)
        named = {folder: self._nearest_class(folder) for folder in folders}
        self._labels: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        for (folder, label), count in rows.items():
            if found := named[folder]:
                self._labels[found][label] += count
        for found, counts in list(self._labels.items()):
            if len(counts) > 1 and counts.total() == len(files):  # it holds all the classes, so its name is chance
                del self._labels[found]

    def clues(self) -> list[Clue]:
        """The label that most of each folder's files have. A few may have been relabelled."""
        clues = []
        for (folder, index), counts in self._labels.items():
            [(label, count)] = counts.most_common(1)
            if 2 * count > counts.total():
                clues.append(Clue(label, index, f"the folder {folder}"))
        return clues

    def strays(self, index_of: dict[str, int]) -> int:
        """How many files lie in the folder of another class than their label's."""
        strays = 0
        for (_, index), counts in self._labels.items():
            strays += sum(count for label, count in counts.items() if index_of[label] != index)
        return strays

    def _nearest_class(self, folder: str) -> tuple[str, int] | None:
        """The folder itself or the nearest above it that names one class, and that class."""
        while folder:
            above, _, name = folder.rpartition("/")
            may_count = not is_split(name) and (self._numbers_count or not name.isdecimal())
            if may_count and self._vocabulary.knows(name):
                candidates = self._vocabulary.candidates(composed(name))
                return (folder, candidates[0]) if len(candidates) == 1 else None
            folder = above
        return None


def known_images(files: list[str], labels: list[str], classes: Classes) -> list[Clue]:
    """From those of ImageNet's validation images whose true class is known."""
    true_class = {stem(imagenet_val_name(number)): index for index, number in enumerate(classes.first_val_images)}
    clues = []
    if true_class:
        for file, label in zip(files, labels, strict=True):
            if "2012_" in file and stem(file) in true_class:  # the first test only saves time
                clues.append(Clue(label, true_class[stem(file)], f"ImageNet's own label of {file}"))
    return clues
