import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from checkpoints.card import card_names, load_card, save_card
from checkpoints.classes import table
from checkpoints.errors import CardError
from checkpoints.recipe import Recipe

CARD = """\
name = "mine"
classes = ["cat", "dog"]
source = { path = "weights/mine.pdparams" }
network = { architecture = "resnet50" }
recipe = { resize = 256 }
"""


@pytest.mark.parametrize("name", card_names())
def test_built_in_cards_survive_saving(name, tmp_path):
    card = load_card(name)
    save_card(card, tmp_path / "card.toml")
    assert card.name == name
    assert load_card(tmp_path) == card


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_own_card_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "a.toml").write_text(CARD, encoding, newline="\r\n")
    card = load_card("a.toml")
    assert card.source.path == tmp_path / "weights/mine.pdparams"
    assert card.topology.classes == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("resize = 256", "resise = 256", "recipe.resise: unknown key"),
        ("resize = 256", "resize = 200", "crop 224 is larger than resize 200"),
        ('"resnet50"', '"tsm"', "recipe.frames must be set"),
        ('"mine"', '"../mine"', "name: String should match"),
        ("path =", 'url = "https://a.example/b", path =', "exactly one of hub, url and path"),
        ("name =", "format = 3\nname =", "card format 3; this release reads up to 2"),
        ("name =", "name", "not valid TOML"),
        ("resize = 256", "resize = 4", r"toml: recipe.resize: Input should be greater than or equal to 8$"),
        ("resize = 256", 'crop = "none"', "without a crop, all pictures need one size"),
        ("resize = 256", "resize = [160, 80], crop = [160, 96]", "is larger than resize"),
        ('"resnet50"', '"resnet51"', "'resnet51' is none of resnet18, resnet18_vd"),
        ('"resnet50"', '"resnet50", stages = [27]', "more than 26 blocks"),
        ('"resnet50"', '"export", width = 8', 'width has no meaning for architecture = "export"'),
        ('"resnet50"', '"factory"', "give the factory"),
        ('["cat", "dog"]', '"none"', "only an export can have"),
        ('["cat", "dog"]', '"FILL IN"', 'is a draft: replace "FILL IN" in classes'),
    ],
)
def test_a_wrong_card_says_what_is_wrong(tmp_path, old, new, message):
    (tmp_path / "a.toml").write_text(CARD.replace(old, new))
    with pytest.raises(CardError, match=message):
        load_card("a.toml")


@given(st.integers(0, len(CARD)), st.integers(0, 12), st.text(max_size=8))
def test_any_edit_gives_a_card_or_a_card_error(tmp_path, start, length, text):
    (tmp_path / "a.toml").write_text(CARD[:start] + text + CARD[start + length :], errors="replace")
    with contextlib.suppress(CardError):
        assert load_card("a.toml").topology.classes >= 2


def test_the_recipe_may_be_left_out(tmp_path):
    (tmp_path / "a.toml").write_text(CARD.replace("recipe = { resize = 256 }", ""))
    assert load_card("a.toml").recipe == Recipe()


def test_only_a_card_that_needs_format_2_gets_it(tmp_path):
    formats = []
    for text in (CARD, CARD.replace("resnet50", "resnet18"), CARD.replace("256", '[160, 80], crop = "none"')):
        (tmp_path / "a.toml").write_text(text)
        card = load_card("a.toml")
        save_card(card, tmp_path / "b.toml")
        assert load_card("b.toml") == card
        formats.append((tmp_path / "b.toml").read_text().splitlines()[0])
    assert formats == ["format = 1", "format = 2", "format = 2"]


def test_weights_given_as_a_card_get_a_hint(tiny):
    with pytest.raises(CardError, match=r"holds weights.*--weights .*tiny.safetensors.*`zoo card "):
        load_card(tiny.source.path)


def test_class_tables_match_the_published_lists(data):
    imagenet = table("imagenet-1k")
    words = (data / "imagenet/label-files/synset_words.txt").read_text().splitlines()
    assert [f"{synset} {name}" for synset, name in zip(imagenet.synsets, imagenet.names, strict=True)] == words
    kinetics = (data / "kinetics/label-files/mmaction2_label_map_k400.txt").read_text().splitlines()
    assert list(table("kinetics-400").names) == kinetics
    assert len(table("ucf101")) == 101


@pytest.mark.parametrize(
    ("long_side", "size", "resized"),
    [
        ("truncate", (500, 333), (384, 256)),
        ("truncate", (334, 500), (256, 383)),
        ("truncate", (500, 335), (382, 256)),
        ("truncate", (400, 300), (341, 256)),
        ("round", (500, 375), (341, 256)),
        ("round", (640, 427), (384, 256)),
        ("4:3", (1280, 720), (341, 256)),
        ("4:3", (300, 300), (341, 256)),
        ("4:3", (720, 1280), (256, 341)),
        ("4:3", (455, 256), (455, 256)),
        ("square", (500, 333), (256, 256)),
    ],
)
def test_resize_rules(long_side, size, resized):
    assert Recipe(long_side=long_side).resized(*size) == resized
