"""An inference export is a model, and its program is run as it is."""

import shutil
import tarfile
from pathlib import Path
from typing import get_args

import cv2
import numpy as np
import pytest
from PIL import Image

import zoo
from checkpoints.errors import CardError
from checkpoints.recipe import Filter, Recipe
from tests.own_models import (
    CENTRE_CROP,
    MEAN,
    STD,
    inference_yml,
    save_export,
    small_layer,
    write_classifier_export,
    write_detector_export,
)
from tests.support import CLASSES, LEVELS, card_file, level_errors, refusal, write_photo, zoo_json
from tests.support import zoo as run_zoo
from zoo.data.loaders import notes_on_loader, open_loader
from zoo.data.views import RandomView


def probabilities(name, files, **options):
    predictions = zoo.predict(name, files, top=len(CLASSES), loader="reference", **options)
    return np.array([[guess.probability for guess in sorted(each.top, key=lambda g: g.index)] for each in predictions])


def as_paddleclas_would(paddle, file, size=None):
    pixels = np.asarray(Image.open(file))
    pixels = cv2.resize(pixels, size) if size else cv2.resize(pixels, (48, 36))[2:34, 8:40]
    batch = ((pixels / 255 - MEAN) / STD).transpose(2, 0, 1)[None].astype(np.float32)
    return small_layer(softmax=True)(paddle.to_tensor(batch)).numpy()[0]


@pytest.fixture
def files(photos):
    return sorted(photos.glob("*/*.jpg"))[:3]


@pytest.mark.oldest
@pytest.mark.parametrize(("softmax", "batch"), [(True, -1), (False, -1), (True, 2)])
def test_there_is_just_one_softmax_at_any_batch_size(paddle, files, softmax, batch):
    write_classifier_export("e", softmax, shape=(batch, 3, 32, 32))
    expected = [as_paddleclas_would(paddle, file) for file in files]
    assert np.max(expected) > 0.4
    np.testing.assert_allclose(probabilities("e", files), expected, atol=1e-5)


@pytest.mark.oldest
def test_a_tar_with_an_input_that_is_not_square(paddle, files):
    write_classifier_export("e", shape=(-1, 3, 16, 40), steps=[{"ResizeImage": {"size": [40, 16]}}])
    with tarfile.open("lines_infer.tar.gz", "w:gz") as archive:
        archive.add("e", "lines_infer")
    expected = [as_paddleclas_would(paddle, file, (40, 16)) for file in files]
    np.testing.assert_allclose(probabilities("lines_infer.tar.gz", files), expected, atol=1e-5)
    assert zoo.export("lines_infer.tar.gz", "models").model == "lines_infer"
    for program in Path("e").glob("inference.[jp]*[nsl]"):
        if program.suffix != ".yml":
            assert (Path("models/lines_infer/1") / program.name).read_bytes() == program.read_bytes()


def test_a_config_that_does_not_fit_its_program_is_refused(files):
    write_classifier_export("e")
    Path("e/inference.yml").write_text(inference_yml(classes="abc"))
    with pytest.raises(CardError, match=r"gives \[2, 8\] for 2 samples, and e has 3 classes"):
        zoo.predict("e", files)
    Path("e/inference.yml").write_text(inference_yml([{"ResizeImage": {"size": 64}}]))
    with pytest.raises(CardError, match=r"takes x float32 \[-1, 3, 32, 32\].*gives float32 \[-1, 3, 64, 64\]"):
        zoo.predict("e", files)


def test_another_export_as_weights_must_have_the_same_classes(files):
    write_classifier_export("a")
    write_classifier_export("b", seed=1)
    np.testing.assert_array_equal(probabilities("a", files, weights="b"), probabilities("b", files))
    Path("b/inference.yml").write_text(inference_yml(classes=CLASSES[::-1]))
    with pytest.raises(CardError, match=r"a and the inference.yml of b differ in the classes"):
        zoo.predict("a", files, weights="b")
    Path("b/inference.yml").write_text(inference_yml([*CENTRE_CROP, {"RandFlipImage": None}]))
    with pytest.raises(CardError, match=r"b cannot be shown to agree with a, since .*RandFlipImage"):
        zoo.predict("a", files, weights="b")


def test_only_a_file_of_the_export_stands_for_it():
    write_classifier_export("e")
    assert zoo.load_card("e/inference.pdiparams") == zoo.load_card("e/inference.yml") == zoo.load_card("e")
    assert zoo.load_card("e/inference") == zoo.load_card("e")
    shutil.copy("e/inference.pdiparams", "e/best.pdiparams")
    shutil.copy("e/inference.yml", "e/deploy.yml")
    with pytest.raises(CardError, match="holds weights"):
        zoo.load_card("e/best.pdiparams")
    with pytest.raises(CardError, match=r"save it as inference.yml"):
        zoo.load_card("e/deploy.yml")


def test_the_config_still_counts_after_a_known_answer_is_recorded():
    write_classifier_export("e")
    zoo.card("e", record=True)
    Path("e/inference.yml").write_text(inference_yml(classes=CLASSES[::-1]))
    card = zoo.load_card("e")
    assert (card.classes, card.recipe.crop, card.known_answer.seed) == (CLASSES[::-1], 32, 0)


def test_what_needs_layers_is_refused(photos, files):
    write_classifier_export("e")
    with pytest.raises(zoo.ZooError, match="has no layers and cannot be trained"):
        zoo.train("e", photos, "run")
    with pytest.raises(zoo.ZooError, match="cannot run with --runner eager"):
        zoo.predict("e", files, runner="eager")
    with pytest.raises(zoo.ZooError, match="has no layers"):
        zoo.load("e")
    zoo.card("e", "e.toml")
    with pytest.raises(zoo.ZooError, match="cannot go through a backend"):
        zoo.port("e.toml")


def test_without_a_config_a_draft_says_what_to_fill_in(paddle, files):
    save_export(small_layer(softmax=True), "mine/e", (-1, 3, 32, 32))
    assert "it has no inference.yml): if it is one, `zoo card " in refusal("predict", "mine/e", files[0])
    draft = zoo_json("card", "mine/e", "--out", "cards/e.toml")
    assert {"classes", "recipe.resize", "recipe.filter", "recipe.mean"} < set(draft["missing"])
    assert "recipe.crop" not in draft["missing"]
    assert "is a draft" in refusal("predict", "cards/e.toml", files[0])
    assert "exists" in refusal("card", "mine/e", "--out", "cards/e.toml")

    answers = {"classes": list(CLASSES), "resize": 36, "long_side": "round", "filter": "opencv-linear"}
    text = Path("cards/e.toml").read_text()
    for key, value in answers.items():
        text = text.replace(f'{key} = "FILL IN"', f"{key} = {value!r}")
    Path("cards/e.toml").write_text("".join(line for line in text.splitlines(True) if "FILL IN" not in line))
    np.testing.assert_allclose(
        probabilities("cards/e.toml", files[:1]), [as_paddleclas_would(paddle, files[0])], atol=1e-5
    )


def test_drafts_of_checkpoints(tiny):
    timm = zoo.card(zoo.fetch("resnet18.a1_in1k"))
    assert 'architecture = "resnet18"' in timm.text
    assert 'its 1000 names in the order of its scores, as in ["cat", "dog"], or "imagenet-1k"' in timm.text
    zoo.convert(zoo.fetch("resnet50.a1_in1k"), "fluid.pdparams", names="fluid")
    assert {"network.architecture", "network.shift", "network.feature_scale"} < set(zoo.card("fluid.pdparams").missing)
    zoo.convert("fluid.pdparams", "video.pdparams", names="paddlevideo")
    assert [key for key in zoo.card("video.pdparams").missing if key.startswith("network")] == ["network.shift"]
    assert not [key for key in timm.missing if key.startswith("network")]
    assert "network.factory" in zoo.card(tiny.source.path).missing
    with pytest.raises(CardError, match="is a card already"):
        zoo.card(card_file(tiny))


def test_a_known_answer_is_added_to_a_card_and_never_replaced(tiny):
    shutil.copy(tiny.source.path, ".")
    Path("tiny.toml").write_text("# mine\n" + card_file(tiny).read_text())
    text = zoo.card("tiny.toml", record=True).text
    assert text.startswith("# mine\n")
    assert len(zoo.load_card("tiny.toml").known_answer.logits) == len(CLASSES)
    assert zoo.card("tiny.toml", record=True).notes
    Path("tiny.toml").write_text(text.replace("feature_scale = 1.0", "feature_scale = 0.5"))
    with pytest.raises(zoo.ZooError, match="is now off it by"):
        zoo.card("tiny.toml", record=True)


@pytest.mark.slow
def test_check_fails_an_export_that_no_longer_gives_its_recorded_answer():
    write_classifier_export("e")
    assert "e/card.toml" in run_zoo("card", "e", "--record").stdout
    write_classifier_export("e", seed=1)
    assert "known answer is off" in zoo_json("check", "e", code=1)["reason"]


@pytest.mark.parametrize("name", get_args(Filter))
@pytest.mark.parametrize("sizes", [{"resize": (96, 40), "crop": "none"}, {"resize": 80, "crop": (64, 32)}])
def test_both_loaders_follow_each_filter_and_shape(name, sizes):
    recipe = Recipe(filter=name, **sizes, **LEVELS)
    files = [write_photo(Path("a.jpg"), size=(200, 150))]
    reference, dali = (open_loader(loader, recipe, 1, 1)(files).inputs for loader in ("reference", "dali"))
    assert dali.shape == reference.shape == (1, *recipe.shape)
    print(name, level_errors(dali, reference))
    assert level_errors(dali, reference) < (12 if notes_on_loader("dali", recipe) else 1)


def test_training_crops_keep_the_shape_that_evaluation_sees():
    def usual_aspect(recipe, width, height):
        regions = [RandomView(recipe, (seed,), flip=False).region(width, height) for seed in range(100)]
        return np.median([(right - left) / (bottom - top) for (top, left), (bottom, right) in regions])

    assert usual_aspect(Recipe(resize=(160, 80), crop="none"), 600, 60) == pytest.approx(10, rel=0.1)
    assert usual_aspect(Recipe(crop=(224, 112)), 500, 400) == pytest.approx(2, rel=0.1)


def test_an_export_that_is_no_classifier_says_so_and_checks_its_inputs(photos):
    write_detector_export("det")
    assert "is not known as a classifier" in refusal("validate", "det", "--data", photos)
    with pytest.raises(CardError, match="is not known as a classifier"):
        zoo.upgrade("current", "current", photos, cards=["det"])
    assert 'classes = "none"' in zoo.card("det").text
    np.savez("short.npz", x=np.zeros((1, 3, 9, 9)))
    np.savez("flat.npz", x=np.zeros((3, 9, 9)), y=np.zeros((1, 2)))
    np.savez("objects.npz", x=np.array([{}]), y=np.zeros((1, 2)))
    for file, why in (("short", "takes x, y"), ("flat", r"x is float64 \[3, 9, 9\]"), ("objects", "not a whole")):
        with pytest.raises(zoo.ZooError, match=why):
            zoo.tune("det", inputs=f"{file}.npz")
    np.savez("small.npz", x=np.zeros((2, 3, 9, 9)), y=np.zeros((5, 2)))
    with pytest.raises(zoo.ZooError, match="Paddle fails on det"):
        zoo.tune("det", inputs="small.npz")
    with pytest.raises(zoo.ZooError, match="--inputs is for an export that is no classifier"):
        zoo.tune("resnet18.a1_in1k", inputs="flat.npz")
