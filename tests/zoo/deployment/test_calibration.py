"""The samples that calibrate INT8 never judge it."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from checkpoints.errors import ZooError
from tests.precisions import write_labelled_photos
from tests.support import write_photo
from zoo.data.dataset import read_data
from zoo.data.media import fingerprint
from zoo.data.options import DataOptions
from zoo.data.unlabelled import has_labels, read_with_or_without_labels
from zoo.deployment.calibration import choose_calibration


@pytest.fixture(autouse=True)
def _six_samples_calibrate(monkeypatch):
    monkeypatch.setattr("zoo.deployment.calibration.calibration_size", lambda recipe: 6)


def contents(dataset):
    return set(map(fingerprint, dataset.media(range(len(dataset)))))


def test_the_same_files_give_the_same_samples_however_they_are_listed(tiny, photos):
    dataset = read_data(DataOptions(photos), tiny)
    Path("list.txt").write_text("".join(f"{file} {file[:3]}\n" for file in reversed(dataset.files)))
    chosen = choose_calibration(tiny, dataset)
    assert chosen.samples.shape == (6, 3, 32, 32)
    listed = read_data(DataOptions(photos, "list.txt"), tiny)
    for other in (choose_calibration(tiny, listed), choose_calibration(tiny, None, photos)):
        np.testing.assert_array_equal(other.samples, chosen.samples)


def test_neither_a_held_out_sample_nor_a_copy_of_it_judges(tiny, photos):
    shutil.copytree(photos, "twice")
    for file in list(Path("twice").glob("*/*.jpg")):
        shutil.copy(file, file.with_stem(f"copy-{file.stem}"))
    dataset = read_data(DataOptions("twice"), tiny)
    chosen = choose_calibration(tiny, dataset)
    judging = chosen.held_out_of(dataset)
    assert (len(chosen.samples), len(judging)) == (6, 2 * 20)
    assert contents(judging) == contents(dataset) - set(chosen.fingerprints)
    assert [tiny.classes[label] for label in judging.labels] == [file[:3] for file in judging.files]
    assert judging.notes[-1] == "12 of the 52 samples calibrate INT8, so only the other 40 judge it"


def test_files_of_their_own_cost_the_data_only_those_that_it_has_too(tiny, photos):
    dataset = read_data(DataOptions(photos), tiny)
    write_photo(Path("own/2031/new.jpg"), 1000)
    assert choose_calibration(tiny, dataset, "own").held_out_of(dataset) is dataset
    shutil.copy(dataset.path(3), "own/renamed.jpg")
    chosen = choose_calibration(tiny, dataset, "own")
    assert set(dataset.files) - set(chosen.held_out_of(dataset).files) == {dataset.files[3]}
    assert "has only 2" in chosen.notes[0]


def test_unreadable_files_are_passed_over(tiny):
    write_labelled_photos(Path("mixed"), 6)
    for number in range(20):
        Path(f"mixed/ant/broken-{number}.jpg").write_text(f"no picture {number}")
    chosen = choose_calibration(tiny, None, "mixed")
    assert set(chosen.fingerprints) == set(map(fingerprint, Path("mixed").glob("*/0*.jpg")))
    assert "unreadable files" in chosen.notes[1]


def test_what_cannot_calibrate_or_leaves_too_few_is_refused(tiny):
    dataset = read_data(DataOptions(write_labelled_photos(Path("few"), 8)), tiny)
    with pytest.raises(ZooError, match="takes 6 of the 8 samples, which leaves too few"):
        choose_calibration(tiny, dataset).held_out_of(dataset)
    Path("broken").mkdir()
    Path("broken/a.jpg").write_text("no picture")
    for path, fault in ((None, "give --calibration or --data"), ("absent", "does not exist"), ("broken", "no file of")):
        with pytest.raises(ZooError, match=fault):
            choose_calibration(tiny, None, path)


def test_only_a_folder_without_any_labels_is_read_without(tiny):
    write_photo(Path("plain/a.jpg"))
    assert not has_labels(read_with_or_without_labels(DataOptions("plain"), tiny))
    Path("plain/val.txt").write_text("a.jpg cat\n")
    assert read_with_or_without_labels(DataOptions("plain"), tiny).labels.tolist() == [2]
    Path("plain/val.txt").write_text("a.jpg unicorn\n")
    with pytest.raises(ZooError, match="unicorn"):
        read_with_or_without_labels(DataOptions("plain"), tiny)
