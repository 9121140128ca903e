"""A damaged class file stops a job only where it could change a label, and a list is never taken for one."""

import json
from pathlib import Path

import pytest

import zoo
from tests.labelled import labels_of
from tests.support import touch, untrained_card
from zoo.data.media import DataError

CUT_SHORT = '["cat", "ant", "b'


def write_numbered_samples(folder="d", stem="{}"):
    files = [f"{stem.format(number)}.jpg" for number in range(4)]
    touch(*(f"{folder}/{file}" for file in files))
    Path(folder, "val.txt").write_text("".join(f"{file} {place % 2}\n" for place, file in enumerate(files)))


def read_with_a_note(data):
    reading = zoo.dry_run(untrained_card(), data).reading
    assert any("a class file was not used" in note for note in reading.notes)
    return [row.name for row in reading.first_rows]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.json", '[{"id": 0, "name": "cat"}, {"id": 1, "name": "ant"}]'),
        ("labels.json", '{"id": 0, "label": "cat"}\n{"id": 1, "label": "ant"}\n'),
        ("labels.json", '{"classes": ["cat", "ant"], "labels": {"0.jpg": 0, "1.jpg": 1}}'),
        ("labels.json", '{"0": {"name": "cat"}, "1": {"name": "ant"}}'),
        ("label.txt", "cat\nant\nbee\n" * 2),
        ("classes.txt", "cat\nant\n" * 3),
        ("classes.txt", "cat\nant\nbee\n" * 2 + "cat\n"),
    ],
)
def test_classes_are_not_taken_for_samples_that_are_called_by_numbers(name, text):
    write_numbered_samples()
    Path("d", name).write_text(text)
    with pytest.raises(DataError, match=f"{name}.*it may say what the labels mean"):
        labels_of("d/val.txt")


def test_a_link_to_a_class_file_that_is_gone():
    write_numbered_samples()
    Path("d/classes.txt").symlink_to("absent.txt")
    with pytest.raises(DataError, match=r"classes\.txt is a broken link"):
        labels_of("d/val.txt")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.json", json.dumps({f"s{n}.jpg": n % 2 for n in range(4)})),
        ("labels.json", json.dumps({f"s{n}.jpg": "ant" for n in range(4)}, indent=1)),
        ("labels.json", json.dumps({f"s{n}": n % 2 for n in range(4)})),
        ("labels.json", json.dumps([[f"s{n}.jpg", n % 2] for n in range(4)])),
        ("labels.json", json.dumps([{"id": f"s{n}", "label": n % 2} for n in range(4)])),
        ("labels.json", json.dumps([{"image": f"s{n}.jpg", "labels": [0, 1]} for n in range(4)], indent=1)),
        ("labels.csv", "y,picture,width\n" + "".join(f"{n % 2},s{n}.jpg,640\n" for n in range(4))),
        ("classes.csv", "".join(f"{n % 2},s{n}.jpg\n" for n in range(4))),
        ("labels.txt", "ant\nbee\n" * 2),
    ],
)
def test_samples_in_any_form_are_no_damaged_class_file(name, text):
    write_numbered_samples(stem="s{}")
    Path("d", name).write_text(text)
    assert labels_of("d/val.txt") == [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("files", "rows"),
    [
        (["a.jpg", "b.jpg"], "file,label_name,label_id\na.jpg,ant,0\nb.jpg,bee,1\n"),
        (["ant/a.jpg", "bee/b.jpg"], "ant/a.jpg 0\nbee/b.jpg 1\n"),
    ],
)
def test_names_or_folders_that_confirm_every_number_decide(files, rows):
    touch(*(f"d/{file}" for file in files))
    Path("d/val.txt").write_text(rows)
    Path("d/classes.json").write_text(CUT_SHORT)
    assert labels_of("d/val.txt") == [0, 1]


def test_folders_that_confirm_only_some_numbers_do_not_decide():
    touch("d/ant/a.jpg", "d/misc/b.jpg")
    Path("d/val.txt").write_text("ant/a.jpg 0\nmisc/b.jpg 1\n")
    Path("d/classes.json").write_text(CUT_SHORT)
    with pytest.raises(DataError, match="it may say what the labels mean"):
        labels_of("d/val.txt")


def test_beside_a_sound_class_file_a_damaged_one_gets_a_note():
    write_numbered_samples()
    Path("d/classes.txt").write_text("cat\ndog\nant\n")
    Path("d/classes.json").write_text(CUT_SHORT)
    assert read_with_a_note("d/val.txt") == ["cat", "dog", "cat", "dog"]


def test_held_out_numbers_need_the_training_data_s_class_file():
    touch("t/ant/a.jpg", "t/bee/b.jpg")
    Path("t/classes.json").write_text('["bee", "an')
    write_numbered_samples("v")
    with pytest.raises(DataError, match=r"classes\.json.*it may say what the labels mean"):
        zoo.dry_run(untrained_card(), "t", training=True, validation="v")


def test_the_training_data_s_folders_do_not_decide_for_held_out_numbers():
    touch("t/ant/a.jpg", "t/bee/b.jpg", "v/c.jpg")
    Path("t/train.txt").write_text("ant/a.jpg 0\nbee/b.jpg 1\n")
    Path("t/classes.json").write_text('["ant", "bee", "dog", "c')
    Path("v/val.txt").write_text("c.jpg 2\n")
    with pytest.raises(DataError, match=r"classes\.json.*it may say what the labels mean"):
        zoo.dry_run(untrained_card(), "t/train.txt", training=True, validation="v/val.txt")


def test_the_training_data_s_class_file_stands_in_for_one_that_is_passed_over():
    write_numbered_samples("t")
    Path("t/classes.json").write_text('["1", "0"]')
    write_numbered_samples("v")
    Path("v/classes.json").write_text('["1", "')
    read = zoo.dry_run(untrained_card(["0", "1"]), "t/val.txt", training=True, validation="v")
    for reading in (read.reading, read.held_out_reading):
        assert [row.name for row in reading.first_rows] == ["1", "0", "1", "0"]
