"""Planted causes are found and named."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import zoo
from checkpoints import formats
from checkpoints.architectures.resnet.blueprint import reverse_shift
from checkpoints.card import DEFAULT_CARD
from checkpoints.checkpoint import Checkpoint
from checkpoints.classes import table
from checkpoints.loading import load_weights
from tests.support import write_photo
from zoo.data.synthetic import panning, photo_like, write_clip
from zoo.evaluation.causes import relabellings

PLANTED = {
    "channel order": {"channels": "bgr"},
    "scaling": {"divisor": 1.0},
    "mean and std": {"mean": (0.0,) * 3, "std": (1.0,) * 3},
    "resize filter": {"filter": "opencv-linear"},
    "crop": {"resize": 48},
}


def changed(card, **recipe):
    return card.model_copy(update={"recipe": card.recipe.model_copy(update=recipe)})


@pytest.fixture(scope="module")
def baseline(tiny, photos, tmp_path_factory):
    return zoo.validate(tiny, photos, runner="eager", out=tmp_path_factory.mktemp("baseline")).folder


@pytest.mark.parametrize("cause", PLANTED)
def test_by_the_baselines_logits(tiny, photos, baseline, cause):
    assert (
        zoo.validate(changed(tiny, **PLANTED[cause]), photos, baseline=baseline, diagnose=True).diagnosis.cause == cause
    )


def test_a_healthy_run_and_another_loader(tiny, photos, baseline):
    assert zoo.validate(tiny, photos, baseline=baseline, diagnose=True).diagnosis is None
    assert zoo.validate(tiny, photos, loader="reference", baseline=baseline, diagnose=True).diagnosis.cause == "loader"


def test_shift_direction(tiny_tsm):
    for seed in range(2):
        write_clip(Path(f"d/ant/{seed}.mp4"), panning(photo_like(np.random.default_rng(seed), 200, 200), 8, 48, 48))
    formats.write(Checkpoint("memory", reverse_shift(load_weights(tiny_tsm).tensors, tiny_tsm.topology)), "r.pdparams")
    zoo.validate(tiny_tsm, "d", out="base")
    result = zoo.validate(tiny_tsm, "d", weights="r.pdparams", baseline="base", diagnose=True)
    assert result.diagnosis.cause == "shift direction"


@pytest.mark.oldest
@pytest.mark.slow
def test_the_first_layer_that_differs_between_runners(tiny, photos, baseline, monkeypatch):
    from zoo.models.resnet import ResidualBlock

    right = ResidualBlock.forward

    def wrong_without_a_shortcut(block, x):  # of the small model's three blocks, only the second has none
        return right(block, x) * (1 if hasattr(block, "downsample") else 1.01)

    monkeypatch.setattr(ResidualBlock, "forward", wrong_without_a_shortcut)
    found = zoo.validate(tiny, photos, baseline=baseline, diagnose=True).diagnosis
    assert (found.cause, found.layer) == ("runner", "res2b")
    assert "between eager and inference" in found.detail


@pytest.mark.slow
def test_without_a_baseline_by_accuracy(tiny):
    """The labels are the model's own answers, so a healthy run is always right."""
    files = [write_photo(Path(f"d/ant/{seed}.jpg"), seed) for seed in range(200)]
    zoo.validate(tiny, "d", out="first")
    tensors = dict(load_weights(tiny).tensors)
    tensors["fc_0.b_0"] = tensors["fc_0.b_0"] - np.load("first/logits.npy").mean(0)  # to use all the classes
    formats.write(Checkpoint("memory", tensors), "w.pdparams")
    labels = np.array([p.top[0].index for p in zoo.predict(tiny, files, weights="w.pdparams")])

    def diagnosis(card, labels):
        pd.DataFrame({"file": files, "label": labels}).to_csv("list.csv", index=False)
        return zoo.validate(card, "list.csv", weights="w.pdparams", expect=0.95, diagnose=True).diagnosis

    assert diagnosis(tiny, labels) is None
    for cause in ("channel order", "scaling", "mean and std"):
        assert diagnosis(changed(tiny, **PLANTED[cause]), labels).cause == cause
    assert diagnosis(tiny, np.minimum(labels + 1, 7)).cause == "labels shifted by one"
    assert diagnosis(tiny, np.array([3, 5, 0, 6, 1, 7, 2, 4])[labels]).cause == "labels in another order"
    unexplained = diagnosis(tiny, np.random.default_rng(0).integers(0, 8, 200))
    assert (unexplained.cause, unexplained.detail) == (None, "none of the usual causes explains the loss")


def test_the_devkits_order_is_among_the_readings():
    classes, truth = table("imagenet-1k"), np.arange(0, 1000, 7)
    readings = relabellings(np.array(classes.devkit_ids)[truth] % 1000, truth, classes)
    assert [remedy for _, remedy, read in readings if (read == truth).all()] == [
        "they are the development kit's: pass --numbering devkit"
    ]


@pytest.mark.slow
def test_swapped_channels_with_the_real_weights(data):
    card = changed(zoo.load_card(DEFAULT_CARD), channels="bgr")
    result = zoo.validate(card, data / "imagenet/val-227px", limit=160, expect=0.83, diagnose=True)
    assert result.diagnosis.cause == "channel order"
