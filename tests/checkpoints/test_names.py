"""Naming schemes against the published names, and strict loading."""

import json
from dataclasses import replace

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import zoo
from checkpoints import formats
from checkpoints.architectures.resnet.blueprint import ResNetBlueprint
from checkpoints.architectures.resnet.schemes import SCHEMES
from checkpoints.card import DEFAULT_CARD
from checkpoints.checkpoint import Checkpoint
from checkpoints.errors import CheckpointError
from checkpoints.loading import load_weights
from checkpoints.matching import match
from checkpoints.recognition import identify
from tests.support import lively_weights, refusal, zoo_json

PUBLISHED = {
    "ResNet50_fluid_tar": ("fluid", "resnet50.fluid"),
    "ResNet50_inference_demo": ("fluid", None),
    "ResNet50_nvidia_static": ("nvidia", None),
    "ResNet50_paddleclas_2.0": ("paddleclas_2_0", "resnet50.paddleclas_2_0"),
    "ResNet50_paddleclas_legendary": ("paddleclas", "resnet50.paddleclas"),
    "TSM_final": ("fluid", "tsm.k400_fluid"),
    "TSM_fluid_1.7": ("fluid", None),
    "TSM_k400": ("paddlevideo", "tsm.k400"),
    "TSM_ucf101": ("paddlevideo", "tsm.ucf101"),
    "resnet50_paddle_vision": ("vision", "resnet50.vision"),
}
SMALL = ResNetBlueprint(8, (2, 1), 8)
scheme_named = SMALL.scheme


def names_file(data, name):
    return json.loads((data / f"names/{name}.json").read_text())


def zeros(shapes):
    return Checkpoint("memory", {key: np.broadcast_to(np.float32(0), shape) for key, shape in shapes.items()})


@pytest.mark.parametrize("name", PUBLISHED)
def test_each_published_checkpoint_fits_its_scheme_and_card(data, name):
    published, (scheme, card) = names_file(data, name), PUBLISHED[name]
    checkpoint = zeros(published["params"])
    blueprint = zoo.load_card(card).topology if card else identify(checkpoint).reading.blueprint
    weights = match(checkpoint, name, blueprint)
    assert weights.scheme == scheme
    assert list(weights.keys.values()) == list(published["params"])
    if "parameter_names" in published:
        assert weights.checkpoint().parameter_names == published["parameter_names"]
    if card:
        record = zoo.load_card(card)
        assert (record.scheme, record.source.url, record.source.md5) == (scheme, published["url"], published.get("md5"))


def test_each_tensor_has_the_right_name_in_each_scheme(data):
    rows, topology = names_file(data, "name_map"), ResNetBlueprint(1000)
    columns = {
        "clas_old": scheme_named("paddleclas_2_0").keys,
        "clas_legendary": scheme_named("paddleclas").keys,
        "vision": scheme_named("vision").keys,
        "video": scheme_named("paddlevideo").keys,
        "clas_auto": scheme_named("nvidia").keys,
        "vision_auto": scheme_named("vision").parameter_names,
        "video_raw": scheme_named("paddlevideo").parameter_names,
    }
    for column, naming in columns.items():
        assert naming(topology) == {row["fluid"]: row[column] for row in rows}, column


def test_hugging_faces_file_holds_timms_weights():
    theirs = load_weights(DEFAULT_CARD, hf_hub_download("microsoft/resnet-50", "model.safetensors"))
    ours = load_weights(DEFAULT_CARD)
    assert (theirs.scheme, ours.scheme) == ("huggingface", "timm")
    assert all(np.array_equal(theirs.tensors[name], tensor) for name, tensor in ours.tensors.items())


@pytest.mark.parametrize("format", formats.WRITABLE)
@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: scheme.name)
def test_weights_survive_every_scheme_and_container(scheme, format):
    weights = lively_weights(SMALL)
    if scheme.torch and format == "combined":
        scheme = scheme_named("fluid")  # as `convert` does
    formats.write(weights.renamed(SMALL, scheme), "file", format)
    back = match(formats.read("file"), "file", SMALL)
    assert all(np.array_equal(back.tensors[name], tensor) for name, tensor in weights.tensors.items())


def test_all_that_is_wrong_is_reported_together():
    tensors = lively_weights(SMALL).tensors
    del tensors["bn2a_branch1_mean"]
    tensors |= {"stray": np.ones(1), "fc_0.b_0": np.ones(3, np.float32)}
    tensors["conv1_weights"][0, 0, 0, 0] = np.nan
    with pytest.raises(CheckpointError) as error:
        match(Checkpoint("memory", tensors), "file", SMALL)
    assert str(error.value).split(": ", 1)[1] == (
        "1 missing: bn2a_branch1_mean; 1 extra: stray; 1 mis-shaped: fc_0.b_0 is [3], expected [8]; "
        "1 non-finite: conv1_weights"
    )


@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: scheme.name)
def test_only_nvidias_stem_may_have_a_fourth_channel(scheme):
    tensors = lively_weights(SMALL).renamed(SMALL, scheme).tensors
    tensors[scheme.keys(SMALL)["conv1_weights"]] = np.ones((8, 4, 7, 7), np.float32)
    if scheme.name == "nvidia":
        assert match(Checkpoint("memory", tensors), "file", SMALL).tensors["conv1_weights"].shape == (8, 4, 7, 7)
    else:
        with pytest.raises(CheckpointError, match=r"is \[8, 4, 7, 7\], expected \[8, 3, 7, 7\]"):
            match(Checkpoint("memory", tensors), "file", SMALL)


def test_optimizer_state_is_set_aside_and_mentioned():
    tensors = lively_weights(SMALL).tensors | {"conv1_weights_velocity_0": np.ones(1), "learning_rate_0": np.ones(1)}
    assert "conv1_weights_velocity_0, learning_rate_0" in match(Checkpoint("memory", tensors), "file", SMALL).notes[0]


def test_a_new_head_exempts_only_the_head():
    tensors, wider = lively_weights(SMALL).tensors, replace(SMALL, classes=3)
    assert match(Checkpoint("memory", tensors), "file", wider, new_head_seed=0).tensors["fc_0.w_0"].shape == (64, 3)
    del tensors["conv1_weights"]
    with pytest.raises(CheckpointError, match=r"1 missing: conv1_weights$"):
        match(Checkpoint("memory", tensors), "file", wider, new_head_seed=0)


def test_relatives_and_strangers_are_refused_by_name(data):
    with pytest.raises(CheckpointError, match="holds PP-TSM"):
        load_weights("tsm.k400", data / "paddle-files/pptsm_k400")
    shapes = names_file(data, "ppTSM_k400_not_TSM")["params"]
    vd = {key.removeprefix("backbone.").replace("head.fc", "out"): shape for key, shape in shapes.items()}
    with pytest.raises(CheckpointError, match="holds ResNet50-vd"):
        match(zeros(vd), "file", ResNetBlueprint(1000))
    for stranger in ("vsql.pdparams", "xsub.pdparams", "v1_gesture_rec_combined/params"):
        with pytest.raises(CheckpointError, match="is a checkpoint of another network"):
            load_weights("tsm.k400_fluid", data / "paddle-files" / stranger)
    assert identify(zeros({"a": (1,)})) is None


def test_a_stream_cut_between_two_tensors_says_so():
    tensors = lively_weights(SMALL).tensors
    formats.write(Checkpoint("memory", dict(sorted(tensors.items())[:20])), "cut", "combined")
    with pytest.raises(CheckpointError, match="cut is cut short"):
        match(formats.read("cut"), "cut", SMALL)


def test_convert_never_overwrites_unasked(data):
    source = data / "paddle-files/same-net/2.6.2/state.pdparams"
    assert zoo_json("convert", source, "a.safetensors")["tensors"] == 3
    assert "a.safetensors exists" in refusal("convert", source, "a.safetensors")
    assert "another network" in refusal("convert", source, "b.pdparams", "--names", "vision")
