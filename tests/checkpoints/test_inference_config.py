"""PaddleClas's inference.yml as a card. Reading one needs no Paddle."""

import contextlib
import json
import shutil
import tarfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from checkpoints.card import load_card
from checkpoints.classes import table, table_or_names
from checkpoints.errors import CardError, CheckpointError
from checkpoints.recipe import Recipe

DEPLOY = """\
Global:
  model_name: PP-LCNet x1.0
PreProcess:
  transform_ops:
    - ResizeImage:
        resize_short: 256
    - CropImage:
        size: 224
    - NormalizeImage:
        scale: 1.0/255.0
        mean: [0.485, 0.456, 0.406]
        std: [0.229, 0.224, 0.225]
        order: ''
        channel_num: 3
    - ToCHWImage:
PostProcess:
  main_indicator: Topk
  Topk:
    topk: 5
    label_list: [007, no, 1.50, 猫, no]
"""
PADDLECLAS = Recipe(long_side="round", filter="opencv-linear", crop_origin="floor")
CROP = "    - CropImage:\n        size: 224\n"


@pytest.fixture
def export(data):
    """A function from the text of an inference.yml to the card."""
    source = data / "paddle-files/pptsm_k400/ppTSM.pdmodel"
    Path("e").mkdir()
    shutil.copy(source, "e/inference.pdmodel")

    def card_of(text, encoding="utf-8", newline=None):
        Path("e/inference.yml").write_text(text, encoding, errors="replace", newline=newline)
        return load_card("e")

    return card_of


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_usual_file(export, encoding):
    card = export(DEPLOY, encoding, newline="\r\n")
    assert (card.name, card.recipe) == ("PP-LCNet_x1.0", PADDLECLAS)
    assert card.classes == ("007", "no", "1.50", "猫", "no")


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("1.0/255.0", "0.00392157", {}),
        ("1.0/255.0", "0.00392156862745098", {}),
        ("1.0/255.0", "1./127.5", {"divisor": 127.5}),
        ("256", "256\n        backend: PIL\n        interpolation: bicubic", {"filter": "pillow-bicubic"}),
        ("256", "256\n        interpolation: area\n        size: null", {"filter": "opencv-area"}),
        ("size: 224", "size: [224, 112]", {"crop": (224, 112)}),
        ("resize_short: 256", "size: 256", {"resize": (256, 256), "long_side": "truncate"}),
        ("    - ResizeImage", "    - DecodeImage: {to_rgb: False}\n    - ResizeImage", {"channels": "bgr"}),
    ],
)
def test_each_setting(export, old, new, changes):
    assert export(DEPLOY.replace(old, new)).recipe == PADDLECLAS.model_copy(update=changes)


def test_a_text_line_is_wider_than_high(export):
    recipe = export(DEPLOY.replace(CROP, "").replace("resize_short: 256", "size: [160, 80]")).recipe
    assert (recipe.shape, recipe.resized(999, 999)) == ((3, 80, 160), (160, 80))


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("1.0/255.0", "__import__('os').abort()", "scale: Input should be a valid number"),
        ("1.0/255.0", "1/0", "scale: Input should be a valid number"),
        ("CropImage", "CropImageAtRatio", "has the step CropImageAtRatio"),
        (CROP, "", "without a crop, all pictures need one size"),
        (CROP, CROP * 2, "resizes, crops and normalises once"),
        ("256", "256\n        interpolation: random", "no fixed interpolation random"),
        ("channel_num: 3", "chanel_num: 3", "chanel_num: unknown key"),
        ("Topk", "MultiLabelThreshOutput", "PostProcess of .* is MultiLabelThreshOutput"),
        ("label_list", "labels", "names no classes"),
    ],
)
def test_what_a_card_cannot_hold_is_named(export, old, new, why):
    card = export(DEPLOY.replace(old, new))
    with pytest.raises(CardError, match=rf"not known as a classifier \(.*{why}.*`zoo card "):
        _ = card.class_table


def test_a_map_file_goes_by_its_ids(export):
    Path("e/labels.txt").write_text("1 sea lion\r\n\r\n0 猫\r\n", "utf-8-sig")
    text = DEPLOY.replace("label_list: [007, no, 1.50, 猫, no]", "class_id_map_file: ../utils/labels.txt")
    assert export(text).classes == ("猫", "sea lion")
    Path("e/labels.txt").write_text("1 a\n2 b\n")
    assert "are not 0 to 1" in export(text).description


def test_a_tar_and_a_config_json_say_the_same(export):
    card = export(DEPLOY)
    Path("e/config.json").write_text(json.dumps(yaml.load(DEPLOY, yaml.BaseLoader)))
    Path("e/inference.yml").unlink()
    with tarfile.open("e_infer.tar", "w") as archive:
        archive.add("e", "./e_infer")
    for name in ("e", "e/inference.pdmodel", "e_infer.tar"):
        assert load_card(name).model_copy(update={"source": card.source}) == card
    with tarfile.open("e_infer.tar", "a") as archive:
        archive.add("e", "another")
    with pytest.raises(CheckpointError, match="holds several exports"):
        load_card("e_infer.tar")


def test_imagenets_names_are_its_table_only_in_its_order():
    imagenet = table("imagenet-1k")
    short = tuple(imagenet.label(index).replace(" ", "_").title() for index in range(1000))
    assert {table_or_names(names) for names in (imagenet.names, imagenet.synsets, short)} == {"imagenet-1k"}
    swapped = (short[1], short[0], *short[2:])
    assert table_or_names(swapped) == swapped


@pytest.mark.parametrize("text", ["[" * 100_000, "a: &a [x, x]\nb: [*a", "- 1", "#" * (5 << 20)])
def test_a_file_that_cannot_be_parsed(export, text):
    with pytest.raises(CardError, match=r"inference.yml (cannot be parsed|has no keys|is larger)"):
        export(text)


@given(st.integers(0, len(DEPLOY)), st.integers(0, 12), st.text("-:[]{}&*!'\" \n019./ex", max_size=8))
def test_any_edit_gives_a_card_or_a_card_error(export, start, length, text):
    with contextlib.suppress(CardError):
        card = export(DEPLOY[:start] + text + DEPLOY[start + length :])
        assert card.description or len(card.class_table) >= 2
