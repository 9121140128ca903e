"""Samples without labels, for the jobs that can do without them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from checkpoints.card import Card
from zoo.data.dataset import Dataset, read_data
from zoo.data.folder_lists import find_list
from zoo.data.locate import MediaFolder
from zoo.data.options import DataOptions
from zoo.data.packed.finding import find_shards
from zoo.data.smoke import NO_LABEL
from zoo.data.walking import walk_media


def files_in(folder: Path, video: bool) -> Dataset:
    """Every sample below a folder, whatever its subfolders are called."""
    files = sorted(walk_media(folder, video))
    return Dataset(folder.absolute(), files, np.full(len(files), NO_LABEL))


def has_labels(dataset: Dataset) -> bool:
    return bool((dataset.labels != NO_LABEL).any())


def read_with_or_without_labels(options: DataOptions, card: Card) -> Dataset:
    """As `read_data`, but a plain folder of files is taken too. Labels that are there and wrong stay an error."""
    card.require_classifier()
    folder = Path(options.path)
    video = card.recipe.is_video
    names_no_labels = replace(options, limit=None, encoding=None) == DataOptions(options.path)
    if names_no_labels and folder.is_dir() and _is_flat(folder, video):
        files = files_in(folder, video)
        if len(files) and find_shards(folder, video) is None and not find_list(MediaFolder(folder, video), options):
            return files.subset(options.limit or len(files))
    return read_data(options, card)


def _is_flat(folder: Path, video: bool) -> bool:
    return not any("/" in file for file in walk_media(folder, video))
