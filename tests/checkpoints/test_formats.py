"""Containers, against files that Paddle and PyTorch wrote."""

import pickle
import tarfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import zoo
from checkpoints import formats
from checkpoints.checkpoint import Checkpoint, Spec
from checkpoints.errors import CheckpointError
from checkpoints.formats.blobs import BFLOAT16
from checkpoints.formats.wire import DTYPES
from serving.predictor import Predictor
from tests.support import OLD_PADDLE, refusal, zoo_json

SHAPES = {"conv_weights": (4, 3, 3, 3), "fc_0.w_0": (4, 2), "fc_0.b_0": (2,)}
SAME_NET = [
    *(f"1.8.5/{name}" for name in ("combined.pdparams", "folder", "static.pdparams", "static-python2.pdparams")),
    *(f"{version}/inference" for version in ("1.8.5", "2.6.2", "3.0.0", "3.3.1")),
    *(f"{version}/{name}.pdparams" for version in ("2.6.2", "3.0.0", "3.3.1") for name in ("state", "bf16")),
]


def same_net():
    random = np.random.RandomState(0)
    return {name: random.standard_normal(shape).astype(np.float32) for name, shape in SHAPES.items()}


def assert_same(found, expected):
    assert {key: (t.dtype, t.shape, t.tobytes()) for key, t in found.items()} == {
        key: (t.dtype, t.shape, t.tobytes()) for key, t in expected.items()
    }


@pytest.mark.parametrize("packing", ["", "w", "w:gz"])
@pytest.mark.parametrize("name", SAME_NET)
def test_every_container_of_one_network_holds_the_same_weights(data, name, packing):
    path = data / "paddle-files/same-net" / name
    if packing:
        with tarfile.open("packed", packing) as archive:
            archive.add(path, f"model/{path.name}")
    found = {tensor.shape: tensor for tensor in formats.read("packed" if packing else path).tensors.values()}
    expected = {tensor.shape: tensor for tensor in same_net().values()}
    if "bf16" in name:
        assert {tensor.dtype for tensor in found.values()} == {BFLOAT16}
        for shape, tensor in expected.items():
            np.testing.assert_allclose(found[shape].astype(np.float32), tensor, rtol=2**-7)
    else:
        assert_same(found, expected)


def test_every_real_paddle_file_is_read(data):
    files = [path for path in (data / "paddle-files").rglob("*") if path.is_file()]
    assert len(files) > 35
    assert [path for path in files if not zoo.inspect(path).tensors] == []


def test_a_training_checkpoint_gives_its_model_and_names_the_rest(data):
    checkpoint = formats.read(data / "paddle-files/xsub.pdparams")
    assert len(checkpoint.tensors) == len(checkpoint.parameter_names) == 358
    assert {"opt", "epoch", "scheduler"} <= set(checkpoint.set_aside)


def test_programs_give_their_inputs_and_outputs(data):
    gesture = zoo.inspect(data / "paddle-files/v1_gesture_rec_combined")
    assert (len(gesture.tensors), gesture.inputs) == (269, [Spec("img", (-1, 3, 224, 224), "float32")])
    pir = zoo.inspect(data / "paddle-files/same-net/3.3.1/inference/model")
    assert [spec.name for spec in pir.outputs] == ["fetch_name_0"]
    demo = zoo_json("inspect", data / "paddle-files/resnet50_inference_demo")
    assert (demo["format"], demo["scheme"], len(demo["tensors"])) == ("inference", "fluid", 267)
    assert demo["outputs"][0]["name"] == "save_infer_model/scale_0.tmp_1"


@pytest.mark.oldest
@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_what_paddle_saves(paddle, protocol):
    layer = paddle.nn.Linear(2, 3)
    paddle.save(layer.state_dict(), "flat", protocol=protocol)
    paddle.save({"model": layer.state_dict(), "epoch": 3}, "nested", protocol=protocol)
    paddle.save([layer.weight.value().get_tensor()], "dense", protocol=protocol)
    for name in ("flat", "nested"):
        checkpoint = formats.read(name)
        assert_same(checkpoint.tensors, {"weight": layer.weight.numpy(), "bias": layer.bias.numpy()})
        assert checkpoint.parameter_names == {"weight": layer.weight.name, "bias": layer.bias.name}
    assert_same(formats.read("dense").tensors, {"0": layer.weight.numpy()})


def test_a_split_array_is_joined():
    whole = np.arange(6, dtype=np.float32)
    table = {"w": {"OriginShape": (2, 3), "slices": ["w@@.0", "w@@.1"]}}
    Path("split").write_bytes(pickle.dumps({"w@@.0": whole[:4], "w@@.1": whole[4:], "UnpackBigParamInfor@@": table}, 2))
    assert_same(formats.read("split").tensors, {"w": whole.reshape(2, 3)})


@pytest.mark.oldest
def test_paddle_reads_what_we_write(paddle):
    load_file = import_module(
        f"safetensors.{'numpy' if OLD_PADDLE else 'paddle'}"
    ).load_file  # the latter needs Paddle 3
    tensors = same_net()
    for name in ("a.pdparams", "folder", "a.safetensors", "a.pdiparams"):
        formats.write(Checkpoint("memory", tensors), name)
    for loaded in (paddle.load("a.pdparams"), paddle.load("folder"), load_file("a.safetensors")):
        assert_same({key: np.array(value) for key, value in loaded.items()}, tensors)
    # The predictor is Paddle's reader of a whole combined file.
    layer = paddle.nn.Linear(4, 2)
    paddle.jit.save(layer, "m/model", [paddle.static.InputSpec([1, 4])])
    names = {"w": layer.weight.name, "b": layer.bias.name}
    values = {"w": tensors["fc_0.w_0"], "b": tensors["fc_0.b_0"]}
    formats.write(Checkpoint("memory", values, names), "m/model.pdiparams")
    output = Predictor(Path("m"))([np.ones((1, 4), np.float32)])[0]
    np.testing.assert_allclose(output[0], values["w"].sum(0) + values["b"], rtol=1e-5)


@pytest.mark.parametrize("zipped", [True, False])
def test_what_pytorch_saves(zipped):
    import torch

    shared = torch.arange(12.0).reshape(3, 4)
    state = {"a": shared.T, "b": shared[1:, ::2], "c": torch.nn.Parameter(torch.ones(2)), "n": torch.tensor(7)}
    saved = {"state_dict": state | {"h": shared.bfloat16()}, "meta": {"epoch": 1}}
    torch.save(saved, "a.pth", _use_new_zipfile_serialization=zipped)
    expected = {key: value.detach().numpy() for key, value in state.items()} | {"h": shared.numpy().astype(BFLOAT16)}
    assert_same(formats.read("a.pth").tensors, expected)
    torch.save(torch.nn.Linear(1, 1), "module.pth", _use_new_zipfile_serialization=zipped)
    with pytest.raises(CheckpointError, match=r"would run code.*save only the state dict"):
        formats.read("module.pth")


@given(
    tensors=st.dictionaries(
        st.from_regex(r"[a-z][a-z0-9_.]{0,8}", fullmatch=True),
        arrays.arrays(
            st.sampled_from([d for d in DTYPES.values() if d.kind in "biuf"]),
            arrays.array_shapes(min_dims=0, min_side=0),
        ),
        min_size=1,
        max_size=4,
    ),
    format=st.sampled_from(formats.WRITABLE),
)
def test_any_tensors_come_back_bit_for_bit(tmp_path_factory, tensors, format):
    path = tmp_path_factory.mktemp("round") / "weights"
    formats.write(Checkpoint("memory", tensors), path, format)
    found = formats.read(path).tensors
    assert_same(dict(zip(sorted(tensors), found.values(), strict=True)) if format == "combined" else found, tensors)


@pytest.mark.parametrize("format", ["pdparams", "combined", "safetensors"])
def test_a_cut_file_says_so(format):
    formats.write(Checkpoint("memory", same_net()), "whole", format)
    Path("cut").write_bytes(Path("whole").read_bytes()[:-5])
    assert "cut is cut short" in refusal("inspect", "cut")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<!DOCTYPE html><html><body>404</body></html>", "is an HTML page, not weights"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "is a Git LFS pointer"),
        (b"", "is empty"),
    ],
)
def test_what_is_often_saved_in_place_of_weights(content, message):
    Path("w.pdparams").write_bytes(content)
    with pytest.raises(CheckpointError, match=f"w.pdparams {message}"):
        zoo.load("tsm.k400", weights="w.pdparams")
