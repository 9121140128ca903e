"""The Paddle layers: their names in each graph mode, and their arithmetic against PyTorch's."""

import os

import numpy as np
import pytest

import zoo
from checkpoints import formats
from checkpoints.architectures.resnet.schemes import MMACTION2, NVIDIA, SCHEMES
from checkpoints.card import DEFAULT_CARD
from checkpoints.checkpoint import Checkpoint
from checkpoints.loading import load_weights
from serving.devices import CPU
from tests.support import card_file, lively_weights, python
from zoo.runtime.known_answer import known_answer_error, noise
from zoo.runtime.runners import open_runner

TWICE = """
    import json, sys, zoo
    from serving.paddle_import import import_paddle
    paddle, found = import_paddle(), []
    for number, file in enumerate(sys.argv[3:] * 2):
        if sys.argv[1] == "eager":
            model = zoo.load(sys.argv[2], weights=file)
        else:
            paddle.enable_static()
            with paddle.static.scope_guard(paddle.static.Scope()), paddle.static.program_guard(paddle.static.Program()):
                model = zoo.load(sys.argv[2], weights=file)
        zoo.save(model, f"{number}.pdparams")
        found.append({key: tensor.name for key, tensor in model.state_dict().items()})
    print(json.dumps(found))
"""


@pytest.mark.oldest
@pytest.mark.parametrize("mode", ["eager", "legacy", "pir"])
def test_a_model_keeps_its_checkpoints_names_and_bits(tiny_tsm, mode):
    weights = lively_weights(tiny_tsm.topology)
    saved = {scheme.name: weights.renamed(tiny_tsm.topology, scheme) for scheme in SCHEMES if not scheme.torch}
    for name, checkpoint in saved.items():
        formats.write(checkpoint, name, "pdparams")
    environment = os.environ | {"FLAGS_enable_pir_api": str(int(mode == "pir"))}
    found = python(TWICE, mode, card_file(tiny_tsm), *saved, env=environment)
    for number, checkpoint in enumerate([*saved.values()] * 2):
        assert found[number] == checkpoint.parameter_names
        back = formats.read(f"{number}.pdparams")
        assert [(k, t.tobytes()) for k, t in back.tensors.items()] == [
            (k, t.tobytes()) for k, t in checkpoint.tensors.items()
        ]
        assert {key: back.parameter_names.get(key, key) for key in back.tensors} == checkpoint.parameter_names


@pytest.mark.oldest
def test_paddle_visions_own_model_takes_our_conversion(paddle):
    card = zoo.load_card(DEFAULT_CARD)
    zoo.convert(zoo.fetch(card), "vision.pdparams", names="vision")
    theirs = paddle.vision.models.resnet50()
    assert theirs.set_state_dict(paddle.load("vision.pdparams")) == ([], [])
    theirs.eval()
    assert known_answer_error(card, card.known_answer, lambda x: theirs(paddle.to_tensor(x)).numpy()) < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("scheme", [scheme.name for scheme in SCHEMES])
def test_the_real_weights_pass_through_every_scheme_and_container(scheme):
    card = zoo.load_card(DEFAULT_CARD)
    original = load_weights(card)
    for format in formats.WRITABLE:
        zoo.convert(zoo.fetch(card), format, names=scheme, format=format)
        back = load_weights(card, format)
        assert all(np.array_equal(back.tensors[name], tensor) for name, tensor in original.tensors.items())
    with open_runner("eager", card, back, CPU) as runner:
        assert known_answer_error(card, card.known_answer, runner) < 1e-4


@pytest.mark.oldest
@pytest.mark.parametrize("runner", ["eager", "inference"])
def test_nvidias_fourth_channel_only_sees_zeros(tiny, runner):
    weights = lively_weights(tiny.topology)
    tensors = weights.renamed(tiny.topology, NVIDIA).tensors
    tensors["conv2d_0.w_0"] = np.pad(tensors["conv2d_0.w_0"], [(0, 0), (0, 1), (0, 0), (0, 0)], constant_values=9)
    formats.write(Checkpoint("memory", tensors), "nvidia.pdparams")
    with open_runner(runner, tiny, load_weights(tiny, "nvidia.pdparams"), CPU) as four:
        found = four(noise(tiny, 0, 2))
    with open_runner("eager", tiny, weights, CPU) as three:
        np.testing.assert_allclose(found, three(noise(tiny, 0, 2)), atol=1e-5)


def test_a_pytorch_tsm_whose_shift_runs_the_other_way(tiny_tsm):
    import torch
    import torch.nn.functional as F

    keys, tensors = MMACTION2.keys(tiny_tsm.topology), lively_weights(tiny_tsm.topology).tensors
    state = {key: torch.tensor(tensors[name].T if name == "fc_0.w_0" else tensors[name]) for name, key in keys.items()}
    torch.save({"state_dict": state}, "tsm.pth")

    def unit(x, path, stride=1):
        weight = state.get(f"{path}.conv.weight", state.get(f"{path}.conv.net.weight"))
        norm = (state[f"{path}.bn.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
        return F.batch_norm(F.conv2d(x, weight, None, stride, weight.shape[2] // 2), *norm)

    clip = noise(tiny_tsm, 0)
    x = F.max_pool2d(unit(torch.tensor(clip[0]), "backbone.conv1", 2).relu(), 3, 2, 1)
    for path, stride in (("backbone.layer1.0", 1), ("backbone.layer1.1", 1), ("backbone.layer2.0", 2)):
        y, fold = x.clone(), x.shape[1] // 8
        y[:, : 2 * fold] = 0
        y[:-1, :fold], y[1:, fold : 2 * fold] = x[1:, :fold], x[:-1, fold : 2 * fold]
        y = unit(unit(unit(y, f"{path}.conv1").relu(), f"{path}.conv2", stride).relu(), f"{path}.conv3")
        x = (y + (unit(x, f"{path}.downsample", stride) if path.endswith("0") else x)).relu()
    expected = F.linear(x.mean((0, 2, 3)), state["cls_head.fc_cls.weight"], state["cls_head.fc_cls.bias"])
    with open_runner("eager", tiny_tsm, load_weights(tiny_tsm, "tsm.pth"), CPU) as runner:
        np.testing.assert_allclose(runner(clip)[0], expected, atol=1e-5)
