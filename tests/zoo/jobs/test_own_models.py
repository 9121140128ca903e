"""A user's own model gets every answer that a built-in one does."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import zoo
from checkpoints.classes import table
from tests.own_models import (
    inference_yml,
    lively_mobilenet,
    save_export,
    write_classifier_export,
    write_detector_export,
    write_factory_card,
)
from tests.support import zoo_json

pytestmark = pytest.mark.slow
BENCH = ["bench", "run", "--paddle", "current", "--quick", "--processes", 2]


def an_export():
    return write_classifier_export("mine")


def a_factory():
    factory = "paddle.vision.models:mobilenet_v3_small"
    return write_factory_card("mine.toml", factory, lively_mobilenet(), scale=0.35, num_classes=8)


def labelled_by_its_answers(name, photos):
    files = sorted(photos.glob("*/*.jpg"))
    for file, prediction in zip(files, zoo.predict(name, files), strict=True):
        Path("d", prediction.top[0].label).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, Path("d", prediction.top[0].label))
    return "d"


def with_blue_first(name):
    card = zoo.load_card(name)
    return card.model_copy(update={"recipe": card.recipe.model_copy(update={"channels": "bgr"})})


@pytest.mark.oldest
@pytest.mark.parametrize("make", [an_export, a_factory])
def test_through_every_command(make, photos):
    name = make()
    data = labelled_by_its_answers(name, photos)
    assert zoo.validate(name, data, out="right").top1 == 1
    wrong = zoo.validate(with_blue_first(name), data, baseline="right", diagnose=True, out="wrong")
    assert wrong.diagnosis.cause == "channel order"
    assert zoo.compare("right", "wrong").top1_after == wrong.top1
    assert zoo.table("right").runs[0].parameters > 300

    zoo.card(name, record=True)
    assert zoo.check(name).verdict == "pass"

    exported = zoo.export(name, "models")
    tuned = zoo.tune(name, "models", budget=0)
    assert (exported.model, tuned.verdict) == ("mine", "pass")
    file = next(Path(data).glob("*/*.jpg"))
    with zoo.serve(repository="models") as server:
        (served,) = zoo.predict(name, file, runner=server.endpoints.url("http"))
    (local,) = zoo.predict(name, file)
    assert served.top[0].label == file.parent.name
    assert served.top[0].probability == pytest.approx(local.top[0].probability, abs=1e-4)

    report = zoo_json(*BENCH, "--card", name, "--select", r"Predictor.*1,|KnownAnswer")
    assert (report["verdict"], len(report["cells"])) == ("measured", 2)
    upgrade = zoo.upgrade("current", "current", data, cards=[name], only=["outputs", "accuracy"], margin=0.2)
    assert upgrade.verdict == "go"
    assert "mine gives its known answer" in [finding.check for finding in upgrade.findings]

    if make is a_factory:
        trained = zoo.train(name, photos, "run", settings={"steps": 2, "batch_size": 4})
        assert zoo.predict(trained.card, file)[0].top[0].probability != local.top[0].probability


def test_an_export_that_is_no_classifier_is_timed_compared_and_tuned():
    write_detector_export("det")
    np.savez("given.npz", x=np.random.default_rng(0).random((2, 3, 20, 30)), y=np.ones((2, 2)))
    assert zoo.tune("det", "models", inputs="given.npz", budget=0).verdict == "pass"
    assert zoo.check_repository("models").verdict == "pass"
    report = zoo_json(*BENCH, "--card", "det", "--select", "Program")
    assert [cell["unit"] for cell in report["cells"]] == ["calls/s"]
    upgrade = zoo.upgrade(
        "current", "current", cards=["det"], inputs="given.npz", only=["models", "speed"], budget=0, slowdown=0.9
    )
    assert [finding.check for finding in upgrade.findings if "PIR" not in finding.check] == [
        "det gives the same outputs",
        "det inference speed",
        "det inference memory",
    ]
    assert upgrade.findings[0].status == "go"


def test_timms_resnet18_as_a_card_a_factory_and_an_export(data, paddle):
    built_in = zoo.load_card("resnet18.a1_in1k")
    network = {"architecture": "factory", "factory": "paddle.vision.models:resnet18"}
    factory = type(built_in).model_validate(built_in.model_dump() | {"name": "factory", "network": network})
    layer = paddle.nn.Sequential(zoo.load(factory), paddle.nn.Softmax())
    save_export(layer, "export", (-1, 3, 224, 224))
    resize = {"resize_short": 235, "backend": "pil", "interpolation": "bicubic"}
    steps = [{"ResizeImage": resize}, {"CropImage": {"size": 224}}]
    Path("export/inference.yml").write_text(inference_yml(steps, table("imagenet-1k").names))
    # PaddleClas rounds a crop's origin down, and 235 - 224 is odd.
    floor = {"recipe": built_in.recipe.model_copy(update={"crop_origin": "floor"})}

    predictions = []
    for number, card in enumerate((built_in.model_copy(update=floor), factory.model_copy(update=floor), "export")):
        run = zoo.validate(card, data / "imagenet/val-227px", out=f"run-{number}")
        predictions.append(pd.read_csv(run.folder / "samples.csv").prediction.tolist())
    print(run.top1_correct)
    assert predictions[0] == predictions[1] == predictions[2]
    assert run.top1 > 0.65


def test_a_ported_vit_validates_with_its_own_recipe(data):
    import torch
    from transformers import AutoModelForImageClassification
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    name = "google/vit-base-patch16-224"
    assert zoo.port(name, out="ported").verdict == "pass"
    card = zoo.load_card("ported")
    assert card == zoo.load_card("ported/models/google_vit-base-patch16-224")
    assert (card.classes, card.recipe.crop, card.recipe.mean) == ("imagenet-1k", "none", (0.5, 0.5, 0.5))

    folder = data / "imagenet/val-227px"
    run = zoo.validate("ported/samples/google_vit-base-patch16-224", folder, limit=8, loader="reference")
    pictures = [Image.open(folder / file).convert("RGB") for file in pd.read_csv(run.folder / "samples.csv").file]
    inputs = AutoImageProcessor.from_pretrained(name, backend="pil")(pictures, return_tensors="pt")
    with torch.no_grad():
        expected = AutoModelForImageClassification.from_pretrained(name)(**inputs).logits.numpy()
    np.testing.assert_allclose(np.load(run.folder / "logits.npy"), expected, atol=1e-4)


def test_upgrade_does_not_hide_a_crash_that_the_zoo_works_around(paddle):
    if not paddle.__version__.startswith("3.3"):
        pytest.skip("the crash is Paddle 3.3's")
    (finding,) = zoo.upgrade("current", "current", models=[an_export()], only=["models"]).findings
    assert finding.status == "no-go"
    assert "the fault is in oneDNN" in finding.detail
