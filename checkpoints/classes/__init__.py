"""The class tables of the public data sets. NOTICE credits their sources."""

import csv
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

TableName = Literal["imagenet-1k", "kinetics-400", "ucf101"]


@dataclass(frozen=True)
class Classes:
    """Classes in the order of a model's outputs. Only ImageNet's table has more than names."""

    names: tuple[str, ...]
    synsets: tuple[str, ...] = ()
    devkit_ids: tuple[int, ...] = ()
    first_val_images: tuple[int, ...] = ()
    """For each class, the number of one validation image in it: these show how a list is numbered."""

    def __len__(self) -> int:
        return len(self.names)

    def label(self, index: int) -> str:
        """A class's name without WordNet's synonyms."""
        return self.names[index].split(",")[0] if self.synsets else self.names[index]


@cache
def table(name: TableName) -> Classes:
    with Path(__file__).with_name(f"{name}.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    return Classes(
        names=tuple(row["name"] for row in rows),
        synsets=tuple(row["synset"] for row in rows if "synset" in row),
        devkit_ids=tuple(int(row["devkit_id"]) for row in rows if "devkit_id" in row),
        first_val_images=tuple(int(row["first_val_image"]) for row in rows if "first_val_image" in row),
    )


def table_or_names(names: tuple[str, ...]) -> TableName | tuple[str, ...]:
    """ImageNet's table, with its synsets and its published split, if these are its classes in its order."""
    imagenet = table("imagenet-1k")
    if len(names) != len(imagenet):
        return names
    for index, name in enumerate(names):
        words = _words(name)
        usual = _words(imagenet.label(index))
        if words[: len(usual)] != usual and words[:1] != [imagenet.synsets[index]]:
            return names
    return "imagenet-1k"


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())
