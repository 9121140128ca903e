"""Data sets as users have them."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkpoints.classes import Classes, table
from tests.support import CLASSES, touch
from zoo.data.dataset import read_dataset
from zoo.data.media import DataError

IMAGENET, KINETICS, OWN = table("imagenet-1k"), table("kinetics-400"), Classes(CLASSES)


def labelled(dataset):
    return dict(zip(dataset.files, dataset.labels.tolist(), strict=True))


def truth(data):
    rows = map(str.split, (data / "imagenet/val-227px/val_list.txt").read_text().splitlines())
    return {name: int(label) for name, label in rows}


@pytest.mark.parametrize("folders", [("n01443537", "n15075141"), ("Goldfish", "toilet_tissue"), ("1", "999")])
def test_a_subset_of_class_folders_maps_by_identity(folders):
    touch(f"d/{folders[0]}/a.jpg", f"d/{folders[1]}/深い 所/b.JPEG", f"d/{folders[1]}/.hidden.jpg")
    assert sorted(read_dataset("d", IMAGENET).labels) == [1, 999]


def test_an_ambiguous_class_name_is_refused():
    touch("d/crane/a.jpg")
    with pytest.raises(DataError, match="names classes 134 and 517"):
        read_dataset("d", IMAGENET)


@pytest.mark.parametrize(
    "name",
    [
        "paddle_models_val_list.txt",
        "caffe_style_val_map.txt",
        "LOC_val_solution.boxes_stripped.csv",
        "ILSVRC2012_validation_ground_truth.txt",
        "acuity_dataset_1001.txt",
    ],
)
def test_each_imagenet_dialect_gives_the_true_labels(data, name):
    found = labelled(read_dataset(data / "imagenet/val-227px", IMAGENET, labels=data / "imagenet/label-files" / name))
    assert len(found) >= (100 if "acuity" in name else 500)
    assert found.items() <= truth(data).items()


def test_boxes_after_a_synset(data):
    touch("d/ILSVRC2012_val_00048981.JPEG", "d/ILSVRC2012_val_00037956.JPEG")
    dataset = read_dataset("d", IMAGENET, labels=data / "imagenet/label-files/LOC_val_solution.sample.csv")
    assert [IMAGENET.synsets[label] for label in dataset.labels] == ["n03995372", "n03481172"]


@pytest.mark.parametrize("name", ["synset_words.txt", "paddleclas_imagenet1k_label_list.txt"])
def test_class_lists_with_repeated_names(data, name):
    touch("d/134/a.jpg", "d/517/a.jpg", "d/639/a.jpg")
    assert list(read_dataset("d", IMAGENET, labels=data / "imagenet/label-files" / name).labels) == [134, 517, 639]


@pytest.mark.parametrize("name", ["meta.mat", "devkit_id_to_index.derived.tsv"])
def test_the_devkits_own_tables(data, name):
    touch("d/1/a.jpg", "d/2/a.jpg")
    assert list(read_dataset("d", IMAGENET, class_file=data / "imagenet/label-files" / name).labels) == [278, 212]


def test_a_users_own_paddleclas_list(data):
    listing = data / "imagenet/label-files/paddleclas_val_list.user_own_dataset.sample.txt"
    touch(*(f"d/{line.split()[0]}" for line in listing.read_text().splitlines()))
    assert list(read_dataset("d", IMAGENET, labels=listing).labels) == [99] * 20


def test_only_the_whole_official_list_is_the_published_split(data):
    listing = data / "imagenet/label-files/caffe_style_val_map.txt"
    assert read_dataset(data / "imagenet/val-227px", IMAGENET, labels=listing).split is None
    Path("val").mkdir()
    for number in range(1, 50_001):
        Path(f"val/ilsvrc2012_val_{number:08d}.jpeg").touch()
    assert read_dataset("val", IMAGENET, labels=listing).split == "imagenet-val"


@pytest.mark.parametrize(
    ("name", "clip", "label"),
    [
        ("kinetics-400_val.csv", "0wR5jVB-WPk_000417_000427.mp4", 0),
        ("tiny_kinetics_val.sample.csv", "abseiling/-3B32lodo2M.mp4", 0),
        ("tiny_kinetics_val.sample.csv", "air_drumming/_dbcJuKJQNs_000040_000050.mkv", 1),
        ("name_labelled_tab_val_list.sample.txt", "abseiling/3caPS4FHFF8.mp4", 0),
        ("paddlevideo_val_small_frames.list", "abseiling/_EDt9CNqqxk_000260_000270.mp4", 0),
        ("paddlevideo_val_small_videos.list", "abseiling/_EDt9CNqqxk_000260_000270.mp4", 0),
        ("mmaction2_label_map_k400.txt", "6/a.mp4", 6),
        ("paddle_models_kinetics_labels.json", "6/a.mp4", 6),
        ("paddlevideo_Kinetics-400_label_list.txt", "6/a.mp4", 6),
        ("videotransformer_k400_classmap.json", "6/a.mp4", 6),
    ],
)
def test_each_kinetics_dialect(data, name, clip, label):
    touch(f"d/{clip}")
    assert labelled(read_dataset("d", KINETICS, video=True, labels=data / "kinetics/label-files" / name))[clip] == label


@pytest.mark.parametrize(
    ("name", "word"), [("mmaction2_multi_label.txt", "multi-label"), ("kinetics-400_test.sample.csv", "unlabelled")]
)
def test_lists_without_one_label_are_refused_by_name(data, name, word):
    touch("d/test.mp4")
    with pytest.raises(DataError, match=word):
        read_dataset("d", KINETICS, video=True, labels=data / "kinetics/label-files" / name)


def test_paths_with_spaces(data):
    dataset = read_dataset(data / "kinetics/val.list", KINETICS, video=True)
    assert labelled(dataset)["val/arm wrestling/BdMiTo_OtnU_000024_000034.mp4"] == 6
    assert all(dataset.path(index).exists() for index in range(8))


@given(
    rows=st.dictionaries(
        st.from_regex(r"[a-zé猫][a-z0-9é猫 _-]{0,6}[a-z]\.jpg", fullmatch=True),
        st.integers(0, 7),
        min_size=1,
        max_size=5,
    ),
    separator=st.sampled_from(",;\t| "),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    header=st.sampled_from([None, ("file", "label"), ("Filename", "CLASS")]),
    title=st.booleans(),
    named=st.booleans(),
)
def test_a_list_means_the_same_however_it_was_saved(
    tmp_path_factory, rows, separator, encoding, ending, header, title, named
):
    folder = tmp_path_factory.mktemp("list")
    touch(*(folder / name for name in rows))
    lines = [separator.join((name, CLASSES[label].title() if named else str(label))) for name, label in rows.items()]
    lines = ["My validation set"] * title + ([separator.join(header)] if header else []) + lines
    (folder / "list").write_bytes(ending.join(lines).encode(encoding))
    assert labelled(read_dataset(folder / "list", OWN)) == rows


@given(
    st.lists(st.sampled_from(["a.jpg", "3", "-1", "cat", "file", "label", *',; \t"\n[{\x00', "n01440764"]), max_size=14)
)
def test_any_text_is_read_or_refused(tmp_path_factory, parts):
    folder = tmp_path_factory.mktemp("any")
    touch(folder / "a.jpg", folder / "3/a.jpg")
    (folder / "list").write_text("".join(parts))
    for options in ({"data": folder / "list"}, {"data": folder, "class_file": folder / "list"}):
        try:
            assert set(read_dataset(classes=OWN, **options).labels) <= set(range(8))
        except DataError as error:
            assert "\n" not in str(error)
