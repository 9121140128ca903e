"""The samples that INT8 is calibrated on, and their removal from the data that judges it.

`tune`, `export` and `validate` all choose them here, so the same data gives all three the same program.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.errors import ZooError, some
from checkpoints.progress import Progress
from checkpoints.recipe import Recipe
from checkpoints.weights import Weights
from serving.devices import core_count
from zoo.data.dataset import Dataset, read_data
from zoo.data.loaders import open_loader
from zoo.data.media import DataError, fingerprint
from zoo.data.options import DataOptions
from zoo.data.streams import fingerprints_of
from zoo.data.unlabelled import files_in
from zoo.deployment.precisions import calibration_size, write_program
from zoo.models.sources.export import ExportedWeights, public_program
from zoo.runtime.inputs import inputs_for

_SEED = 1
"""Not that of `Dataset.subset`, whose choice for --limit it would follow."""


@dataclass(frozen=True)
class Calibration:
    samples: Array
    """Prepared by the reference loader, which gives the same on any device."""
    fingerprints: tuple[str, ...]
    """Of their files' contents."""
    is_from_data: bool
    """Whether they are a part of the data that is to judge, for want of files of their own."""
    notes: tuple[str, ...]

    def held_out_of(self, dataset: Dataset, threads: int | None = None) -> Dataset:
        """`dataset` without these samples, under whatever name it has them."""
        contents = fingerprints_of(dataset, np.arange(len(dataset)), threads or core_count()).astype(str)
        kept = np.flatnonzero(~np.isin(contents, self.fingerprints))
        taken = len(dataset) - len(kept)
        if not taken:
            return dataset
        if not len(kept) or (self.is_from_data and len(kept) < taken):
            raise ZooError(
                f"calibration takes {taken:,} of the {len(dataset):,} samples, which leaves too few to judge INT8: "
                "bring more data, or other files with --calibration"
            )
        note = f"{taken:,} of the {len(dataset):,} samples calibrate INT8, so only the other {len(kept):,} judge it"
        if dataset.split:
            note += "; they are no longer the published split, which other files in --calibration would keep whole"
        return replace(
            dataset,
            files=[dataset.files[index] for index in kept],
            labels=dataset.labels[kept],
            rows_in_pack=dataset.rows_in_pack[kept] if dataset.is_packed else dataset.rows_in_pack,
            notes=(*dataset.notes, note),
            split=None,
        )


def choose_calibration(card: Card, dataset: Dataset | None, path: str | Path | None = None) -> Calibration:
    """From the files at `path`, or else from `dataset`, which no --limit may have cut."""
    if path is not None:
        return _draw(_read_files(Path(path), card), card.recipe, str(path), is_from_data=False)
    if dataset is None:
        raise ZooError("int8 is calibrated on samples like those it will meet: give --calibration or --data")
    return _draw(dataset, card.recipe, "the data", is_from_data=True)


def calibration_on_inputs(card: Card, weights: Weights) -> Calibration:
    """For a model that is no classifier: the rows of its --inputs."""
    if card.network.inputs is None:
        raise ZooError(f"{card.name} is no classifier, so int8 needs --inputs: a .npz file of samples to calibrate on")
    assert isinstance(weights, ExportedWeights)
    program = public_program(weights.export)
    any_rows = tuple(replace(spec, shape=(-1, *spec.shape[1:])) if spec.shape else spec for spec in program.inputs)
    inputs = inputs_for(replace(program, inputs=any_rows), card.network.inputs)
    if len(inputs) != 1:
        raise ZooError(f"int8 is for a model with one input, and {card.name} has {some(list(inputs))}")
    ((name, samples),) = inputs.items()
    if samples.dtype != np.float32 or not samples.ndim:
        raise ZooError(f"int8 is for a model that takes rows of float32, and {name} is {samples.dtype} {samples.shape}")
    return Calibration(
        samples, (), False, (f"INT8 is calibrated on the {len(samples):,} rows of {card.network.inputs}",)
    )


def write_calibrated(
    card: Card, weights: Weights, precision: str, calibration: Calibration | None, folder: Path, progress: Progress
) -> list[str]:
    """The program of any precision, and notes on it. Only "int8" has a `calibration`."""
    if calibration is None:
        return write_program(card, weights, precision, None, folder)
    progress("Calibrating INT8", 0, None)
    notes = write_program(card, weights, precision, calibration.samples, folder)
    progress("Calibrating INT8", 1, 1)
    return [*calibration.notes, *notes]


def _read_files(path: Path, card: Card) -> Dataset:
    """Every sample below a folder, or those of a list or of shards."""
    if path.is_dir() and len(files := files_in(path, card.recipe.is_video)):
        return files
    try:
        return read_data(DataOptions(path), card)
    except DataError as error:
        raise DataError(f"--calibration: {error}") from None


def _draw(dataset: Dataset, recipe: Recipe, where: str, *, is_from_data: bool) -> Calibration:
    """In a seeded order of the names, so neither labels nor a list's order matter. Copies count once."""
    wanted = calibration_size(recipe)
    by_name = np.array(sorted(range(len(dataset)), key=dataset.files.__getitem__), int)
    waiting = np.random.default_rng(_SEED).permutation(by_name)
    load = open_loader("reference", recipe, wanted, core_count())
    chosen: dict[str, Array] = {}
    unreadable: list[str] = []
    while len(chosen) < wanted and len(waiting):
        turn, waiting = np.split(waiting, [wanted - len(chosen)])
        files = dataset.media(turn.tolist())
        loaded = load(files)
        unreadable += [dataset.files[turn[place]] for place in loaded.failures]
        read = [file for place, file in enumerate(files) if place not in loaded.failures]
        for file, sample in zip(read, loaded.inputs, strict=True):
            chosen.setdefault(fingerprint(file), sample)
    if not chosen:
        raise ZooError(f"no file of {where} can be read, so there is nothing to calibrate INT8 on")
    if len(chosen) < wanted:
        notes = [
            f"INT8 wants {wanted:,} different samples, and {where} has only {len(chosen):,}: it is calibrated on those"
        ]
    else:
        notes = [f"INT8 is calibrated on a fixed random choice of {wanted:,} samples of {where}"]
    if unreadable:
        notes.append(f"calibration passed over {len(unreadable):,} unreadable files: {some(unreadable, 3)}")
    return Calibration(np.stack(list(chosen.values())), tuple(chosen), is_from_data, tuple(notes))
