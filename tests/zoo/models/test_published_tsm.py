"""TSM against the original implementations, on made-up weights: a real backbone and a drawn head."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax

import zoo
from checkpoints import formats
from checkpoints.card import DEFAULT_CARD
from checkpoints.download import digest
from checkpoints.loading import load_weights
from serving.devices import CPU
from tests.support import python
from zoo.data.loaders import open_loader
from zoo.runtime.runners import open_runner

pytestmark = pytest.mark.oldest


@pytest.fixture(scope="module")
def known(data):
    return json.loads((data / "known-answers/tsm.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("tsm"), np.random.RandomState(400)
    head = {"fc_0.w_0": 0.5 * random.standard_normal((2048, 400)), "fc_0.b_0": 0.5 * random.standard_normal(400)}
    np.save(folder / "noise.npy", random.standard_normal((1, 8, 3, 224, 224)).astype(np.float32))
    backbone = load_weights(DEFAULT_CARD)
    tensors = backbone.tensors | {name: tensor.astype(np.float32) for name, tensor in head.items()}
    formats.write(replace(backbone, tensors=tensors).checkpoint(), folder / "TSM_final.pdparams", "combined")
    return folder


def test_our_writer_gives_paddles_bytes(known, folder):
    assert digest(folder / "TSM_final.pdparams") == known["file_sha256"]
    assert zoo.inspect(folder / "TSM_final.pdparams").tensors[214].name == "fc_0.w_0"


@pytest.mark.parametrize("mode", ["eager", *(pytest.param(m, marks=pytest.mark.slow) for m in ("legacy", "pir"))])
def test_the_noise_answer_in_each_graph_mode(known, folder, mode):
    code = """
        import sys, numpy, zoo
        from checkpoints.loading import load_weights
        from serving.devices import CPU
        from zoo.runtime.runners import open_runner
        card = zoo.load_card("tsm.k400_fluid")
        with open_runner(sys.argv[1], card, load_weights(card, "TSM_final.pdparams"), CPU) as runner:
            print(runner(numpy.load("noise.npy"))[0].tolist())
    """
    found = log_softmax(python(code, mode, cwd=folder))
    np.testing.assert_allclose(found, known["fluid_noise_log_probabilities"], rtol=0, atol=1e-4)


def test_paddlevideos_logits(known, folder):
    zoo.convert(folder / "TSM_final.pdparams", "TSM_k400.pdparams", names="paddlevideo")
    card = zoo.load_card("tsm.k400")
    with open_runner("inference", card, load_weights(card, "TSM_k400.pdparams"), CPU) as runner:
        logits = runner(np.load(folder / "noise.npy"))[0]
    np.testing.assert_allclose(logits, known["paddlevideo_noise_logits"], rtol=0, atol=1e-4)


@pytest.mark.slow
def test_real_clips_through_both_loaders(data, known, folder):
    card = zoo.load_card("tsm.k400_fluid")
    clips = known["fluid_clips"]
    assert [card.recipe.frame_numbers(clip["frames"]) for clip in clips] == [clip["sampled"] for clip in clips]
    with open_runner("inference", card, load_weights(card, folder / "TSM_final.pdparams"), CPU) as runner:
        for loader, tolerance in (("reference", 1e-4), ("dali", 0.1)):  # one frame late is off by 0.16
            inputs = open_loader(loader, card.recipe, 4, 2)([data / clip["file"] for clip in clips]).inputs
            error = np.abs(log_softmax(runner(inputs), 1) - [clip["log_probabilities"] for clip in clips]).max()
            assert error <= tolerance
