"""Labelled data sets of empty files, and how they are read."""

from pathlib import Path

import zoo
from tests.support import CLASSES, touch, untrained_card
from zoo.data.dataset import read_data
from zoo.data.options import DataOptions


def labels_of(data, classes=CLASSES, video=False, **options):
    return read_data(DataOptions(data, **options), untrained_card(classes, video)).labels.tolist()


def write_list(text, name="d/list.txt", encoding="utf-8"):
    """A list, and an empty file for the first word of each row that has a suffix."""
    path = Path(name)
    files = [row.replace(",", " ").split()[0] for row in text.splitlines() if row.strip()]
    touch(path, *(path.parent / file for file in files if "." in file))
    path.write_text(text, encoding)
    return path


def trained_on(data, known=CLASSES, **options):
    """The classes that training would have, and the first rows' indices."""
    read = zoo.dry_run(untrained_card(known), data, training=True, **options)
    return read.new_classes, [row.index for row in read.reading.first_rows]
