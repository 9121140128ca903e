"""The samples of the tuned rows: those that judge a precision, and others that calibrate INT8."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.recipe import Recipe
from serving.devices import core_count
from zoo.bench.inputs import kinds_lacking
from zoo.data.dataset import read_data
from zoo.data.loaders import open_loader
from zoo.data.media import FILE_LIMITS, DataError, Media, MediaError, read_bytes
from zoo.data.options import DataOptions
from zoo.data.packed.finding import find_shards
from zoo.data.unlabelled import files_in
from zoo.deployment.precisions import calibration_size

T = TypeVar("T")

_MOST_PICTURES = 1000
"""That judge. Each is kept prepared on disk, and run once by every precision."""
_BATCH = 8


@dataclass(frozen=True)
class Sample:
    media: Media
    label: int | None = None


@dataclass(frozen=True)
class Samples:
    judges: list[Sample]
    calibration: list[Sample]
    """No file among them has the content of a judge."""
    note: str


def labelled_samples(card: Card, paths: Iterable[Path]) -> list[Sample]:
    """Each path is a list or a folder, as `zoo validate --data` takes."""
    samples: list[Sample] = []
    for path in paths:
        try:
            dataset = read_data(DataOptions(path), card)
        except DataError as error:  # its advice names flags that this command does not have
            raise DataError(
                f"{path} must be class folders, or a list whose paths start at its own folder. "
                f"`zoo validate` would say: {error}"
            ) from None
        samples += map(Sample, dataset.media(range(len(dataset))), dataset.labels.tolist())
    return samples


def unlabelled_samples(card: Card, path: Path) -> list[Sample]:
    """The files under a folder, or those of a labelled list or of shards."""
    video = card.recipe.is_video
    if not path.is_dir() or find_shards(path, video):
        return [Sample(each.media) for each in labelled_samples(card, [path])]
    kind = "clips" if video else "images"
    if kind in kinds_lacking(path):
        raise DataError(f"{path} holds no {kind}")
    files = files_in(path, video)
    return [Sample(media) for media in files.media(range(len(files)))]


def divide(recipe: Recipe, given: Sequence[Sample], for_calibration: Sequence[Sample] | None) -> Samples:
    """Without samples `for_calibration`, up to half of those `given` are held out for it."""
    kind, flag = ("clips", "--calibration-clips") if recipe.is_video else ("photos", "--calibration")
    wanted = calibration_size(recipe)
    most = recipe.samples_in(_MOST_PICTURES)
    judges = _by_content(_shuffled(given)[: most + (wanted if for_calibration is None else 0)], recipe)
    if for_calibration is None:
        calibration = [judges.pop(digest) for digest in list(judges)[: min(wanted, len(judges) // 2)]]
        if not calibration:
            raise DataError(f"the tuned rows need two different {kind} at least, or others in {flag}")
        origin = f"that were held out (pass {flag} to have all judge)"
    else:
        others = _by_content(_shuffled(for_calibration), recipe)
        calibration = [sample for digest, sample in others.items() if digest not in judges][:wanted]
        if not calibration:
            raise DataError(f"all {kind} in {flag} are among those that judge: pass others, or leave it out")
        origin = f"from {flag}"
    note = f"{len(judges):,} of the {len(given):,} {kind} judge, and INT8 is calibrated on {len(calibration)} {origin}"
    return Samples(list(judges.values()), calibration, note)


def write_prepared(samples: Sequence[Sample], recipe: Recipe, file: Path) -> Array:
    """As a .npy file, by the reference loader. Returns the file's array."""
    load = open_loader("reference", recipe, _BATCH, core_count())
    shape = (len(samples), *recipe.shape)
    prepared = np.lib.format.open_memmap(file, "w+", np.float32, shape)  # type: ignore[no-untyped-call]
    for first in range(0, len(samples), _BATCH):
        files = [sample.media for sample in samples[first : first + _BATCH]]
        loaded = load(files)
        for place, reason in loaded.failures.items():
            raise _unreadable(files[place], reason)
        prepared[first : first + _BATCH] = loaded.inputs
    return np.asarray(prepared)


def _shuffled(items: Sequence[T]) -> list[T]:
    """Always alike. Lists are sorted by class, so their first rows would not do."""
    return [items[index] for index in np.random.default_rng(0).permutation(len(items))]


def _by_content(samples: Sequence[Sample], recipe: Recipe) -> dict[bytes, Sample]:
    limit = FILE_LIMITS.clip_bytes if recipe.is_video else FILE_LIMITS.image_bytes
    distinct: dict[bytes, Sample] = {}
    for sample in samples:
        try:
            distinct.setdefault(hashlib.sha256(read_bytes(sample.media, limit)).digest(), sample)
        except MediaError as error:
            raise _unreadable(sample.media, str(error)) from None
    return distinct


def _unreadable(media: Media, reason: str) -> DataError:
    return DataError(f"{media!s} cannot be used for the tuned rows: {reason}")
