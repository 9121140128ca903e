"""The default card's real weights against PyTorch's answers."""

import json

import numpy as np
import pandas as pd
import pytest

import zoo
from checkpoints.card import DEFAULT_CARD
from checkpoints.loading import load_weights
from serving.devices import CPU
from zoo.runtime.known_answer import noise
from zoo.runtime.runners import open_runner


@pytest.mark.parametrize("runner", ["eager", "inference"])
def test_all_logits_match_pytorch(data, runner):
    known, card = json.loads((data / "known-answers/resnet50.json").read_text()), zoo.load_card(DEFAULT_CARD)
    with open_runner(runner, card, load_weights(card), CPU) as run:
        np.testing.assert_allclose(run(noise(card, known["seed"]))[0], known["logits"], rtol=0, atol=1e-4)


def test_parameters_carry_the_published_names(data):
    published = json.loads((data / "names/ResNet50_fluid_tar.json").read_text())["params"]
    assert {parameter.name: list(parameter.shape) for parameter in zoo.load().parameters()} == published


@pytest.mark.slow
def test_both_loaders_against_pytorch_on_full_size_photos(data):
    folder = data / "imagenet/full-size"
    reference = pd.read_csv(folder / "pytorch_reference.csv", index_col="file").top5.str.split().str[0].astype(int)
    runs = {name: zoo.validate(DEFAULT_CARD, folder, loader=name, out=name) for name in ("reference", "dali")}
    found = {name: pd.read_csv(f"{name}/samples.csv", index_col="file").prediction for name in runs}
    assert (runs["reference"].top1_correct, runs["reference"].top5_correct) == (239, 251)
    assert found["reference"].to_dict() == reference.to_dict()
    assert (found["dali"] == found["reference"]).mean() >= 0.96
