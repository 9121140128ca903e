"""One rule for labels: an exact match wins, a loose one must be the only reading, and all evidence must agree."""

import csv
import json
import unicodedata
from pathlib import Path

import pytest

import zoo
from checkpoints.card import Card
from checkpoints.classes import Classes, table
from tests.labelled import labels_of, trained_on, write_list
from tests.support import CLASSES, touch, untrained_card
from zoo.data.dataset import read_data, read_dataset
from zoo.data.media import DataError
from zoo.data.options import DataOptions
from zoo.data.splits import counted_samples, published_split


@pytest.fixture
def case(data):
    def open_case(name) -> tuple[Path, Card]:
        return data / "cases" / name, zoo.load_card(data / "cases" / name / "tiny.toml")

    return open_case


def test_training_takes_the_training_list(case):
    folder, card = case("train-picks-val-list")
    for start, new_classes in ((card, None), (untrained_card(), ["rose", "tulip", "daisy"])):
        read = zoo.dry_run(start, folder / "set", training=True, validation=folder / "set")
        assert (read.reading.source.name, read.reading.samples) == ("train.txt", 12)
        assert (read.held_out_reading.source.name, read.held_out_reading.samples) == ("val.txt", 3)
        assert [row.name for row in read.held_out_reading.first_rows] == ["rose", "tulip", "daisy"]
        assert read.new_classes == new_classes


def test_lists_from_chinese_windows(case):
    folder, card = case("gbk-lists")
    numbers = DataOptions(folder / "flat/nums.txt", class_file=folder / "label.txt")
    for options in (DataOptions(folder / "data"), DataOptions(folder / "flat/names.csv"), numbers):
        dataset = read_data(options, card)
        assert (dataset.labels.tolist(), dataset.reading.missing) == ([0, 0, 1, 1, 2, 2], 0)
    assert set(trained_on(folder / "flat/names.csv")[0]) == {"苹果", "香蕉", "橙子"}
    assert trained_on(numbers.path, classes=numbers.class_file) == (["苹果", "香蕉", "橙子"], [0, 0, 1, 1, 2])


@pytest.mark.parametrize(
    ("name", "listing"), [("ucf101-testlist", "testlist01.txt"), ("ucf101-one-based-subset", "trainlist01.txt")]
)
def test_ucf101(case, name, listing):
    folder, card = case(name)
    for options in (DataOptions(folder / "videos", folder / listing), DataOptions(folder / listing)):
        assert read_data(options, card).labels.tolist() == [0, 0, 1, 1, 2, 2]
    assert zoo.dry_run(card, folder / listing, training=True).new_classes is None


def test_something_something(case):
    folder, card = case("something-something-json")
    for options in (DataOptions(folder / "videos", folder / "validation.json"), DataOptions(folder)):
        assert read_data(options, card).labels.tolist() == [0, 1, 2]
    read = zoo.dry_run(untrained_card(video=True), folder / "validation.json", training=True)
    assert tuple(read.new_classes) == card.classes


def test_zeros_that_a_spreadsheet_dropped():
    classes = ("01", "02", "03")
    listing = write_list("a.jpg 1\nb.jpg 2\n")
    with pytest.raises(DataError, match="'01' with --numbering names, and '02' with --numbering zero-based"):
        labels_of(listing, classes)
    assert labels_of(listing, classes, numbering="names") == [0, 1]
    assert labels_of(write_list("a.jpg 1\nb.jpg 3\n"), classes) == [0, 2]


def test_numbers_that_are_partly_the_names_of_classes():
    touch("d/0/a.jpg", "d/1/a.jpg", "d/2/a.jpg")
    with pytest.raises(DataError, match=r"'0' names none of the model's classes.*--numbering zero-based"):
        labels_of("d", ("1", "2", "3", "5"))
    assert labels_of("d", ("1", "2", "3", "5"), numbering="zero-based") == [0, 1, 2]
    assert labels_of("d", ("10", "20", "30")) == [0, 1, 2]
    assert labels_of("d", ("2", "1", "0")) == [2, 1, 0]


@pytest.mark.parametrize("classes", [("バス", "ハス"), ("côte", "cote"), ("कल", "काल"), ("ไม้", "ไม่")])
def test_accents_tell_classes_apart_however_they_are_stored(classes):
    touch(f"d/{unicodedata.normalize('NFD', classes[0])}/a.jpg")
    assert labels_of("d", classes) == [0]
    with pytest.raises(DataError, match="not one of the model's classes"):
        labels_of("d", (classes[1], "other"))


@pytest.mark.parametrize("names", [("C", "C#", "C++"), ("A", "A+", "A-"), ("1.5", "15", "1_5x"), ("B", "b", "c")])
def test_classes_that_look_alike_stay_apart(names):
    touch(*(f"d/{name}/a.jpg" for name in names))
    in_order = sorted(names, key=lambda name: f"{name}/")
    assert [names[index] for index in labels_of("d", names)] == in_order
    new_classes, indices = trained_on("d", (names[0], "c"))
    assert [new_classes[index] for index in indices] == in_order
    with pytest.raises(DataError, match=r"not one of the model's classes|would both be"):
        labels_of("d", (names[0], "c"))


def test_a_loose_spelling_must_have_one_meaning():
    touch("d/massaging_person-s_head/a.mp4", "d/passing_american_football_-in_game-/a.mp4")
    kinetics = table("kinetics-400")
    names = [kinetics.names[index] for index in read_dataset("d", kinetics, video=True).labels]
    assert names == ["massaging person's head", "passing American football (in game)"]
    with pytest.raises(DataError, match="'Cat' and 'cat'"):
        labels_of(write_list("a.jpg CAT\n", "e/list.txt"), ("Cat", "cat"))


def test_one_class_typed_in_two_ways_is_not_learnt_as_two():
    listing = write_list("a.jpg Rose\nb.jpg rose\nc.jpg tulip\n")
    with pytest.raises(DataError, match=r"one class or two.*--classes"):
        trained_on(listing)
    Path("c.txt").write_text("0 rose\n1 tulip\n")
    assert zoo.dry_run(untrained_card(), listing, classes="c.txt", training=True).new_classes == ["rose", "tulip"]


def test_a_json_list_with_a_key_that_only_some_entries_have():
    touch("d/a.jpg", "d/b.jpg")
    Path("d/l.json").write_text(
        '[{"file": "a.jpg", "label": "cat", "remarks": "x"}, {"file": "b.jpg", "label": "ant"}]'
    )
    assert labels_of("d/l.json") == [2, 0]


def test_a_json_list_has_splits_and_times_as_a_csv_has():
    touch("d/a.jpg", "d/b.jpg", "d/abcdefghijk_000010_000020.mp4", "d/abcdefghijk_000030_000040.mp4")
    entries = [{"file": "a.jpg", "label": 2.0, "is_valid": False}, {"file": "b.jpg", "label": 0, "is_valid": True}]
    Path("d/l.json").write_text(json.dumps(entries))
    assert labels_of("d/l.json") == [0]
    both = zoo.dry_run(untrained_card(), "d/l.json", columns="file,label", split="all").reading
    assert both.samples == 2
    assert "their splits are train, valid" in both.notes[0]
    clips = [("cat", 10, 20), ("bee", 30.0, 40.0)]
    entries = [{"label": name, "youtube_id": "abcdefghijk", "time_start": a, "time_end": b} for name, a, b in clips]
    Path("d/k.json").write_text(json.dumps(entries))
    assert labels_of("d/k.json", video=True) == [2, 1]


@pytest.mark.parametrize(("label", "why"), [(["ant"], "multi-label"), (None, "the label is empty")])
def test_a_json_list_never_takes_another_key_for_labels_that_it_cannot_read(label, why):
    touch("d/a.jpg")
    Path("d/l.json").write_text(json.dumps([{"file": "a.jpg", "label": label, "difficult": 0}]))
    with pytest.raises(DataError, match=why):
        labels_of("d/l.json")


@pytest.mark.parametrize("extra", [{"category": "insect"}, {"target": None}])
def test_a_rare_json_key_is_no_second_label(extra):
    touch("d/a.jpg", "d/b.jpg", "d/c.jpg")
    entries = [{"file": f"{name}.jpg", "label": "bee"} for name in "abc"]
    Path("d/l.json").write_text(json.dumps([entries[0] | extra, *entries[1:]]))
    assert labels_of("d/l.json") == [1, 1, 1]


def test_a_json_label_that_is_not_a_number_is_no_class():
    touch("d/a.jpg", "d/b.jpg", "d/c.jpg")
    labels = {"a.jpg": 0.0, "b.jpg": float("nan"), "c.jpg": 1.0}
    Path("d/l.json").write_text(json.dumps([{"file": file, "label": label} for file, label in labels.items()]))
    with pytest.raises(DataError, match="entry 2: the label is empty"):
        trained_on("d/l.json")


def test_a_first_class_called_none_is_a_class():
    Path("c.txt").write_text("none\nmild\nsevere\n")
    classes = ("none", "mild", "severe")
    assert labels_of(write_list("a.jpg 1\nb.jpg 2\n"), classes, class_file="c.txt", numbering="one-based") == [0, 1]


def test_numbered_folders_do_not_outweigh_exact_names():
    with pytest.raises(DataError, match="--numbering names"):
        labels_of(write_list("0/a.jpg 1\n1/c.jpg 2\n"), ("0", "1", "2"))


@pytest.mark.parametrize("background", ["background", "unknown"])
def test_a_class_file_that_keeps_0_for_the_background(background):
    Path("c.txt").write_text(f"0 {background}\n1 ant\n2 bee\n3 cat\n")
    listing = write_list("a.jpg 2\nb.jpg 3\n")
    assert (
        labels_of(listing, class_file="c.txt")
        == labels_of(listing, class_file="c.txt", numbering="one-based")
        == [1, 2]
    )


def test_a_class_file_beside_the_data_with_a_name_of_its_own():
    listing = write_list("a.jpg 0\nb.jpg 2\n")
    Path("d/label.txt").write_text("0 ant\n1 bee\n2 house cat\n")
    with pytest.raises(DataError, match="pass --numbering zero-based"):
        labels_of(listing)
    assert labels_of(listing, numbering="zero-based") == [0, 2]


def test_a_heading_is_not_learnt_as_a_class():
    listing = write_list("a.jpg 0\nb.jpg 1\nc.jpg 2\n")
    Path("d/classes.txt").write_text("name\nrose\ntulip\n")
    with pytest.raises(DataError, match="if that is a heading"):
        trained_on(listing)


@pytest.mark.parametrize("names", [("猫", "狗"), ("合格", "不合格"), ("男", "女"), ("苹果", "香蕉")])
def test_a_few_chinese_names_in_a_long_list_are_not_learnt_garbled(names):
    listing = write_list("".join(f"images/image_{n:05}.jpg {names[n % 2]}\n" for n in range(300)), encoding="gbk")
    try:
        assert set(trained_on(listing)[0]) == set(names)
    except DataError as error:
        assert "--encoding" in str(error)
    assert set(trained_on(listing, encoding="gbk")[0]) == set(names)


@pytest.mark.parametrize(("text", "encoding"), [("\ufeffa.jpg 会", "utf-16-be"), ("a.jpg 会\r\n\x1a", "utf-8")])
def test_the_byte_that_ends_a_dos_file(text, encoding):
    touch("d/a.jpg")
    Path("d/list.txt").write_bytes(text.encode(encoding))
    assert labels_of("d/list.txt", ("x", "会")) == [1]


@pytest.mark.parametrize("ending", [".heic", ".avif", ".dng"])
@pytest.mark.parametrize("labels", [("0", "1", "2", "3", "4"), CLASSES[:5]])
@pytest.mark.parametrize("separator", " ,")
def test_first_rows_of_another_format_are_no_titles(ending, labels, separator):
    files = [f"a{ending}", f"b{ending}", "c.jpg", "d.jpg", "e.jpg"]
    listing = write_list("".join(f"{file}{separator}{label}\n" for file, label in zip(files, labels, strict=True)))
    Path(f"d/a{ending}").unlink()
    assert labels_of(listing) == [0, 1, 2, 3, 4]


def test_a_row_that_looks_like_a_header_is_a_row():
    touch("d/x.jpg", "d/y.jpg", "d/z.jpg")
    assert labels_of(write_list("x,photo\ny,video\nz,photo\n"), ("photo", "video")) == [0, 1, 0]


def test_titles_and_comments_are_reported():
    notes = zoo.dry_run(untrained_card(), write_list("Fold 1\n# b 3\na.jpg 0\nb.jpg 1\n")).reading.notes
    assert notes == ["passed over as titles: 'Fold 1'", "1 lines that start with # were passed over"]


def test_the_column_that_names_real_files():
    touch("d/0.jpg", "d/1.jpg", "d/2.jpg")
    listing = Path("d/list.csv")
    listing.write_text("id,photo,label\n1,0.jpg,ant\n2,1.jpg,bee\n")
    assert read_dataset(listing, Classes(CLASSES)).files == ["0.jpg", "1.jpg"]
    listing.write_text("id,photo,label\n1,0,ant\n0,1,bee\n")
    with pytest.raises(DataError, match=r"both 'id' and 'photo' name real files.*--columns"):
        labels_of(listing)
    assert read_data(DataOptions(listing, columns="photo,3"), untrained_card()).files == ["0.jpg", "1.jpg"]
    listing.write_text("7,0\n7,1\n5,2\n")
    assert labels_of(listing) == [7, 7, 5]


def test_folders_must_agree_with_the_labels():
    assert labels_of(write_list("ant/a.jpg 1\nbee/a.jpg 2\n")) == [0, 1]
    swapped = write_list("ant/a.jpg 1\nbee/a.jpg 0\ncat/a.jpg 2\n")
    with pytest.raises(DataError, match=r"label 1 is 'bee', and the folder ant says 'ant'.*--numbering zero-based"):
        labels_of(swapped)
    assert labels_of(swapped, numbering="zero-based") == [1, 0, 2]
    with pytest.raises(DataError, match="--numbering names"):
        labels_of(write_list("ant/a.jpg bee\nbee/a.jpg ant\n"))


def test_a_few_relabelled_files_keep_their_labels():
    read = zoo.dry_run(untrained_card(), write_list("ant/a.jpg 0\nant/b.jpg 0\nant/c.jpg 3\nbee/a.jpg 1\n")).reading
    assert [row.index for row in read.first_rows] == [0, 0, 3, 1]
    assert read.notes == ["1 files lie in the folder of another class than their label's, which was taken"]


def test_labels_that_could_count_either_way_get_a_note():
    read = zoo.dry_run(untrained_card(), write_list("a.jpg 1\nb.jpg 2\n")).reading
    assert ([row.index for row in read.first_rows], read.numbering) == ([1, 2], "zero-based")
    assert "--numbering one-based" in read.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "cat\nant\nbee\n",
        "Name\ncat\nant\nbee\n",
        "0 cat\n1 ant\n2 bee\n",
        "1,cat\n2,ant\n3,bee\n",
        "cat 0\nant 1\nbee 2",
    ],
)
@pytest.mark.parametrize(("numbering", "expected"), [("one-based", [2, 0]), ("zero-based", [0, 1])])
def test_a_numbering_is_obeyed_through_a_class_file(text, numbering, expected):
    Path("c.txt").write_text(text)
    assert labels_of(write_list("a.jpg 1\nb.jpg 2\n"), class_file="c.txt", numbering=numbering) == expected


def test_a_title_in_a_class_file_shifts_nothing():
    Path("d").mkdir()
    Path("d/classes.txt").write_text("Our animals\ncat\nant\nbee\n")
    listing = write_list("a.jpg 1\nb.jpg 2\n")
    for read in (labels_of, trained_on, lambda data: trained_on(data, ("x", "y"))):
        with pytest.raises(DataError, match="title"):
            read(listing)


def test_a_json_map_of_classes_that_are_called_by_numbers():
    Path("c.json").write_text(json.dumps({"5": 0, "0": 1}))
    assert labels_of(write_list("a.jpg 0\nb.jpg 1\n"), ("0", "5"), class_file="c.json") == [1, 0]


@pytest.mark.parametrize("text", ["cat\nant\n", "0 cat\n1 ant\n"])
def test_a_class_file_beside_numbered_folders(text):
    touch("d/0/0.jpg", "d/0/1.jpg", "d/1/0.jpg")
    Path("d/labels.txt").write_text(text)
    assert labels_of("d") == [2, 2, 0]
    assert trained_on("d", ("x", "y")) == (["cat", "ant"], [0, 0, 1])
    assert labels_of("d", ("0", "1")) == [0, 0, 1]
    with pytest.raises(DataError, match="names the classes cat, ant, and the model's are x, y"):
        labels_of("d", ("x", "y"))


def test_thumbnails_and_links_in_a_circle_are_left_out():
    touch("d/ant/a.jpg", "d/ant/@eaDir/a.jpg/thumb.jpg", "d/@eaDir/b.jpg")
    Path("d/ant/self.jpg").symlink_to("self.jpg")
    Path("d/self").symlink_to("self")
    Path("d/ant/up").symlink_to("..")
    dataset = read_dataset("d", Classes(CLASSES))
    assert dataset.files == ["ant/a.jpg"]
    assert dataset.notes == (
        "2 hidden or system entries were left out: @eaDir, ant/@eaDir",
        "3 links that lead in a circle were left out: ant/self.jpg, ant/up, self",
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_the_encodings_of_release_0_1(encoding):
    listing = write_list("café.jpg,Äpfel\nb.jpg,Größe\n", encoding=encoding)
    dataset = read_dataset(listing, Classes(("Größe", "Äpfel")))
    assert (dataset.labels.tolist(), dataset.reading.missing) == ([1, 0], 0)


def test_an_encoding_that_is_named():
    listing = write_list("a.jpg ハス\nb.jpg バス\n", encoding="shift_jis")
    with pytest.raises(DataError, match="--encoding names another"):
        labels_of(listing, ("バス", "ハス"))
    assert labels_of(listing, ("バス", "ハス"), encoding="shift_jis") == [1, 0]
    for encoding, message in (("utf-8", "is not utf-8 text"), ("hex", "unknown encoding"), ("x", "unknown encoding")):
        with pytest.raises(DataError, match=message):
            labels_of(listing, encoding=encoding)


def test_a_copy_of_kinetics_that_lacks_clips_is_the_published_split(data):
    with (data / "kinetics/label-files/kinetics-400_val.csv").open() as file:
        rows = list(csv.DictReader(file))
    index_of = {name: index for index, name in enumerate(table("kinetics-400").names)}
    clips = [(f"val/{row['youtube_id']}.mp4", index_of[row["label"]]) for row in rows]
    copy = [clip for place, clip in enumerate(clips) if place % 137 or place > 144 * 137]
    assert len(copy) == 19_761
    assert published_split(*zip(*clips, strict=True)) == published_split(*zip(*copy, strict=True)) == "kinetics-400-val"
    assert published_split(*zip(*copy[1:], strict=True)) is None
    assert published_split([f"x{file[5:]}" for file, _ in copy], [label for _, label in copy]) is None
    assert published_split([file for file, _ in copy], [(label + 1) % 400 for _, label in copy]) is None
    assert [counted_samples("kinetics-400-val", 19_906, missing) for missing in (0, 145, 900)] == [
        19_906,
        19_761,
        19_761,
    ]
    assert counted_samples("imagenet-val", 50_000, 145) == 50_000


def test_json_lines_are_read_as_an_array_is():
    touch("d/a.jpg", "d/b.jpg", "d/c.jpg")
    labels = {"a.jpg": "cat", "b.jpg": "ant", "c.jpg": "bee"}
    lines = [json.dumps({"file_name": file, "label": label}) for file, label in labels.items()]
    Path("d/l.jsonl").write_text("\r\n\r\n".join(lines))
    assert labels_of("d/l.jsonl") == [2, 0, 1]
    Path("d/l.jsonl").write_text("\n".join(lines)[:-5])
    with pytest.raises(DataError, match="line 3, is not valid JSON"):
        labels_of("d/l.jsonl")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("content", [{"a.jpg": "cat", "b.jpg": "ant"}, {"cat": ["a.jpg"], "ant": ["b.jpg"]}])
def test_a_json_map_is_refused_with_the_form_that_is_read(content, indent):
    touch("d/a.jpg", "d/b.jpg")
    Path("d/l.json").write_text(json.dumps(content, indent=indent))
    with pytest.raises(DataError, match=r"is one JSON map.*an object for each sample"):
        labels_of("d/l.json")


def test_one_object_with_unknown_keys_is_pointed_to_columns():
    touch("d/a.jpg")
    Path("d/l.jsonl").write_text(json.dumps({"shot": "a.jpg", "beast": "cat"}))
    with pytest.raises(DataError, match="name two with --columns"):
        labels_of("d/l.jsonl")


def test_json_lines_may_be_one_line_and_count_their_comments():
    touch("d/a.jpg")
    line = json.dumps({"file_name": "a.jpg", "label": "cat"})
    Path("d/l.jsonl").write_text(line)
    assert labels_of("d/l.jsonl") == [2]
    Path("d/l.jsonl").write_text(f"# made on Monday\n{line}\n# {line}\n")
    reading = zoo.dry_run(untrained_card(), "d/l.jsonl").reading
    assert (reading.samples, reading.notes) == (1, ["2 lines that start with # were passed over"])
    Path("d/l.jsonl").write_text(f"// made on Monday\n{line}\n")
    with pytest.raises(DataError, match="line 1, is not valid JSON"):
        labels_of("d/l.jsonl")


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("classes.txt", "", "is empty"),
        ("labels.json", '["cat", "ant", "b', "is not a JSON list"),
        ("classes.json", '[{"id": 0, "name": "cat"}, {"id": 1, "name": "ant"}]', "a class is an object"),
        ("label.txt", "0 cat\n1 ant\nbee\n", "has no number"),
        ("labels.txt", "0 cat\n1 ant\n1 bee\n", "to several classes"),
    ],
)
def test_a_damaged_class_file_beside_the_data_is_not_passed_over(name, text, fault):
    touch("d/0.jpg", "d/1.jpg")
    Path("d/val.txt").write_text("0.jpg 0\n1.jpg 1\n")
    Path("d", name).write_text(text)
    with pytest.raises(DataError, match=f"{fault}.*--numbering zero-based"):
        labels_of("d/val.txt")
    reading = zoo.dry_run(untrained_card(), "d/val.txt", numbering="zero-based").reading
    assert any(fault in note for note in reading.notes)
    Path("d/val.txt").write_text("0.jpg bee\n1.jpg ant\n")
    assert labels_of("d/val.txt") == [1, 0]


def test_a_list_of_samples_under_a_class_file_s_name_is_no_damaged_class_file():
    touch("d/a.jpg", "d/b.jpg")
    Path("d/val.txt").write_text("a.jpg 0\nb.jpg 1\n")
    Path("d/labels.json").write_text(json.dumps([{"file": "a.jpg", "label": 0}, {"file": "b.jpg", "label": 1}]))
    assert labels_of("d/val.txt") == [0, 1]
