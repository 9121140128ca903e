"""The built-in ResNets and PP-TSM against PaddleClas's and PaddleVideo's own code, and as real Paddle layers."""

import json
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pytest

import zoo
from checkpoints import formats
from checkpoints.architectures import architectures
from checkpoints.card import Card
from checkpoints.checkpoint import Checkpoint
from checkpoints.errors import CheckpointError
from checkpoints.loading import load_weights
from checkpoints.matching import match
from serving.devices import CPU
from tests.support import ROOT, lively_weights, python, write_photo, write_tiny_card
from zoo.models.sources import source_of
from zoo.runtime.known_answer import known_answer_error, noise
from zoo.runtime.runners import open_runner

# The deepest have no operator that the others lack, so the oldest Paddle is spared them.
FAMILY = [
    *(pytest.param(name, marks=pytest.mark.oldest) for name in ("resnet18", "resnet18_vd")),
    *(pytest.param(name, marks=[pytest.mark.oldest, pytest.mark.slow]) for name in ("resnet50_vd", "pptsm")),
    *(pytest.param(name, marks=pytest.mark.slow) for name in ("resnet34", "resnet101", "resnet152", "resnet101_vd")),
]
NESTED = ("vision", "paddleclas", "paddleclas_2_0", "paddlevideo")


@pytest.fixture(scope="module")
def family(data):
    return json.loads((data / "known-answers/resnet_family.json").read_text())


def drawn_tensor(key, shape, random):
    draw = random.standard_normal(shape)
    if len(shape) > 1:
        return draw / np.sqrt(np.prod(shape[1:]) if len(shape) == 4 else shape[0])
    if key.endswith("_variance"):
        return 1 + 0.1 * np.abs(draw)
    return 0.9 + 0.1 * draw if key.endswith(".weight") else 0.1 * draw


def zeros(shapes):
    return Checkpoint("memory", {key: np.broadcast_to(np.float32(0), shape) for key, shape in shapes.items()})


def small_card(architecture, size=32, frames=None):
    network = {"architecture": architecture, "stages": [2, 1, 1], "width": 16}
    return write_tiny_card(Path(), network=network, recipe={"resize": size, "crop": size, "frames": frames})


@pytest.mark.parametrize("name", FAMILY)
def test_the_publishers_logits(family, name):
    card = zoo.load_card("pptsm.k400" if name == "pptsm" else f"{name}.paddleclas")
    shapes = family[name]["shapes"]
    random = np.random.RandomState(1)
    tensors = {key: drawn_tensor(key, shapes[key], random).astype(np.float32) for key in sorted(shapes)}
    batch = random.standard_normal((1, *card.recipe.shape)).astype(np.float32)
    weights = match(Checkpoint("memory", tensors), name, card.topology)
    assert weights.scheme == card.scheme
    for runner in ("eager", "inference"):
        with open_runner(runner, card, weights, CPU) as run:
            np.testing.assert_allclose(run(batch)[0, :32], family[name]["logits"], rtol=0, atol=1e-4)


def test_pp_tsm_has_its_published_names(data):
    published = json.loads((data / "names/ppTSM_k400_not_TSM.json").read_text())
    topology = zoo.load_card("pptsm.k400").topology
    scheme = topology.scheme("paddlevideo")
    keys = scheme.keys(topology)
    assert list(keys.values()) == list(published["params"])
    assert {keys[name]: each for name, each in scheme.parameter_names(topology).items()} == published["parameter_names"]
    assert zoo.inspect(data / "paddle-files/pptsm_k400").network == "PP-TSM with 400 classes"


def test_the_long_stage_of_a_deep_network_is_numbered():
    names = zoo.load_card("resnet152.paddleclas").topology.shapes
    assert {"res3h_branch2a_weights", "res4a_branch1_weights", "bn4b35_branch2c_mean"} < set(names)


def test_a_file_of_another_depth_is_named(family):
    with pytest.raises(CheckpointError, match=r'holds ResNet34, another network than ResNet18.*"resnet34"'):
        match(zeros(family["resnet34"]["shapes"]), "file", zoo.load_card("resnet18.paddleclas").topology)
    with pytest.raises(CheckpointError, match="holds ResNet101, another network than ResNet152"):
        match(zeros(family["resnet101"]["shapes"]), "file", zoo.load_card("resnet152.paddleclas").topology)


@pytest.mark.parametrize("name", architectures())
def test_each_architectures_weights_survive_each_of_its_schemes(name):
    for blueprint in architectures()[name].blueprint(8, (2, 1, 3), 8).variants()[:2]:
        weights = lively_weights(blueprint)
        for scheme in filter(blueprint.is_found_under, blueprint.schemes):
            back = match(weights.renamed(blueprint, scheme), "file", blueprint)
            assert all(np.array_equal(back.tensors[key], tensor) for key, tensor in weights.tensors.items())


def test_the_first_shortcut_is_as_each_publisher_has_it(family):
    theirs, timms = (zoo.load_card(f"resnet18.{name}") for name in ("paddleclas", "a1_in1k"))
    shapes = family["resnet18"]["shapes"]
    assert list(source_of(theirs).fresh_weights(0).keys.values()) == list(shapes)
    assert len(source_of(timms).fresh_weights(0).keys) == len(shapes) - 5

    whole = match(zeros(shapes), "file", theirs.topology)
    assert not whole.notes
    without = {key: shape for key, shape in shapes.items() if not key.startswith("blocks.0.short")}
    assert "use_first_short_conv=False" in match(zeros(without), "file", theirs.topology).notes[0]
    assert "use_first_short_conv=False" in zoo.convert(zoo.fetch(timms), "clas.pdparams", names="paddleclas").notes[0]
    for name in ("vision", "timm", "huggingface"):
        scheme = theirs.topology.scheme(name)
        with pytest.raises(CheckpointError, match="has no place for one"):
            whole.renamed(theirs.topology, scheme)
    keys = theirs.topology.scheme("vision").keys(theirs.topology)
    with pytest.raises(CheckpointError, match=r"5 extra: layer1.0.downsample"):
        match(zeros({keys[name]: shape for name, shape in theirs.topology.shapes.items()}), "file", timms.topology)


def test_video_weights_under_an_image_card_get_a_note(tiny, tiny_tsm):
    formats.write(load_weights(tiny).renamed(tiny.topology, tiny.topology.scheme("paddlevideo")), "w.pdparams")
    assert "need a video card" in load_weights(tiny, "w.pdparams").notes[0]
    assert not load_weights(tiny_tsm, "w.pdparams").notes


@pytest.mark.oldest
@pytest.mark.parametrize(("architecture", "frames"), [("resnet34_vd", None), ("pptsm", 2)])
def test_a_pooled_shortcut_on_odd_sizes(architecture, frames):
    card = small_card(architecture, size=50, frames=frames)
    with open_runner("eager", card, load_weights(card), CPU) as eager:
        expected = eager(noise(card, 0, 3))
    with open_runner("inference", card, load_weights(card), CPU) as predictor:
        np.testing.assert_allclose(predictor(noise(card, 0, 3)), expected, atol=1e-5)


@pytest.mark.oldest
def test_timms_resnet18_gives_pytorchs_answer():
    card = zoo.load_card("resnet18.a1_in1k")
    with open_runner("inference", card, load_weights(card), CPU) as runner:
        assert known_answer_error(card, card.known_answer, runner) < 1e-4


@pytest.mark.oldest
@pytest.mark.parametrize("scheme", ["fluid", "nvidia", *NESTED])
def test_the_layers_are_real(paddle, tiny, scheme):
    published = lively_weights(tiny.topology).renamed(tiny.topology, tiny.topology.scheme(scheme))
    formats.write(published, "w.pdparams")
    model = zoo.load(tiny, weights="w.pdparams")
    assert list(model.state_dict()) == [key for key, _ in model.named_parameters()] == list(published.tensors)

    ran = set()
    for path, layer in model.named_sublayers():
        layer.register_forward_post_hook(lambda *_, path=path: ran.add(path))
    model(paddle.to_tensor(noise(tiny, 0)))
    assert ran == {path for path, _ in model.named_sublayers()}

    values = sum(tensor.size for tensor in published.tensors.values())
    assert paddle.summary(model, (1, 3, 32, 32))["total_params"] == values
    sides = {"1": 16, "2": 8, "3": 4}  # of each stage's output; the first unit of the last still sees 8
    products = sum(
        (8 if (unit.place, unit.branch) == ("3a", "2a") else sides[unit.place[0]]) ** 2
        * np.prod(tiny.topology.shapes[unit.tensor("weights")])
        for unit in tiny.topology.units
    )
    assert products < paddle.flops(model, [1, 3, 32, 32]) < 1.1 * products
    assert list(model.state_dict()) == list(published.tensors)


@pytest.mark.oldest
def test_flops_are_those_of_paddles_own_resnet(paddle):
    ours = paddle.flops(zoo.load("resnet18.a1_in1k"), [1, 3, 224, 224])
    assert ours == paddle.flops(paddle.vision.models.resnet18(), [1, 3, 224, 224])


@pytest.mark.oldest
def test_a_replaced_sublayer_runs_and_is_saved(paddle, tiny):
    model = zoo.load(tiny)
    batch = paddle.to_tensor(noise(tiny, 0, 2))
    before = model(batch).numpy()
    model.layer1[1].conv2 = paddle.nn.Conv2D(8, 8, 3, padding=1, bias_attr=False)
    assert not np.allclose(model(batch).numpy(), before)
    for holder in (model, model.layer1[0]):
        before = model(batch).numpy()
        holder.relu = paddle.nn.GELU()
        assert not np.allclose(model(batch).numpy(), before)
    before = model(batch).numpy()
    model.layer1[1].downsample = paddle.nn.Conv2D(32, 32, 1)
    assert not np.allclose(model(batch).numpy(), before)
    model.layer1[1].downsample = None
    np.testing.assert_array_equal(model(batch).numpy(), before)
    model = zoo.load(tiny)
    model.fc = paddle.nn.Linear(64, 3)
    assert model.state_dict()["fc_0.w_0"] is model.fc.weight
    zoo.save(model, "changed.pdparams")
    three = Card.model_validate(tiny.model_dump() | {"classes": ["a", "b", "c"]})
    np.testing.assert_array_equal(zoo.load(three, weights="changed.pdparams")(batch).numpy(), model(batch).numpy())

    model.fc = paddle.nn.Identity()
    assert model(batch).shape == [2, 64]


@pytest.mark.oldest
def test_thawed_batch_norm_is_as_it_was(paddle, tiny):
    model = zoo.load(tiny)
    batch = paddle.to_tensor(noise(tiny, 0, 2))
    before = model(batch).numpy()
    model.freeze_norm = True
    model.train()
    np.testing.assert_allclose(model(batch).numpy(), before, atol=1e-5)
    model.freeze_norm = False
    model.eval()
    np.testing.assert_array_equal(model(batch).numpy(), before)
    model.train()
    assert not np.allclose(model(batch).numpy(), before, atol=1e-3)


@pytest.mark.oldest
def test_paddles_own_saving_and_loading_go_by_the_checkpoints_keys(paddle, tiny):
    model = zoo.load(tiny, new_classes=8, seed=3)
    holder = paddle.nn.Sequential(("inner", zoo.load(tiny)))
    assert holder.set_state_dict({f"inner.{key}": tensor for key, tensor in model.state_dict().items()}) == ([], [])
    assert holder.inner.set_state_dict(model.state_dict()) == ([], [])
    batch = paddle.to_tensor(noise(tiny, 0))
    np.testing.assert_array_equal(holder(batch).numpy(), model(batch).numpy())


def test_an_added_layer_gets_none_of_the_models_names(tiny):
    formats.write(lively_weights(tiny.topology).renamed(tiny.topology, tiny.topology.scheme("vision")), "w.pdparams")
    code = """
        import json, sys, zoo
        model = zoo.load(sys.argv[1], weights="w.pdparams")
        model.conv1.add_sublayer("more", sys.modules["paddle"].nn.Conv2D(3, 3, 1))
        print(json.dumps([parameter.name for parameter in model.parameters()]))
    """
    names = python(code, tiny.source.path.with_suffix(".toml"))
    assert len(set(names)) == len(names) == len(tiny.topology.shapes) + 2


ANOTHER_ARCHITECTURE = {
    "checkpoints/architectures/pooled.py": """
        from dataclasses import dataclass
        from checkpoints.blueprint import Architecture, Blueprint, Scheme, Slot

        def same(blueprint):
            return {name: name for name in blueprint.slots}

        @dataclass(frozen=True)
        class Pooled(Blueprint):
            classes: int
            title = "Pooled"
            schemes = (Scheme("own", same, same),)

            @property
            def slots(self):
                return {
                    "conv.weight": Slot((8, 3, 3, 3), "kernel"),
                    "head.weight": Slot((8, self.classes), "matrix", in_head=True),
                    "head.bias": Slot((self.classes,), "offset", in_head=True),
                }

        ARCHITECTURES = [
            Architecture(
                name="pooled", title="Pooled", stages=(1,), layer="zoo.models.pooled:Pooled",
                blueprint=lambda classes, stages, width: Pooled(classes),
            )
        ]
    """,
    "zoo/models/pooled.py": """
        from paddle import nn
        from zoo.models.classifier import Classifier

        class Pooled(Classifier):
            def __init__(self, card, weights, layout):
                super().__init__(weights)
                self.conv = nn.Conv2D(3, 8, 3, bias_attr=False)
                self.head = nn.Linear(8, len(card.class_table))

            def forward(self, x, keep=None):
                return self.head(self.conv(x).mean([2, 3]))
    """,
    "checkpoints/cards/pooled.toml": """
        name = "pooled"
        classes = ["a", "b"]
        source = { path = "absent.pdparams" }
        network = { architecture = "pooled" }
        recipe = { resize = 16, crop = 16 }
    """,
}


@pytest.mark.slow
def test_another_architecture_is_only_its_own_files_and_its_card():
    for package in ("checkpoints", "serving", "zoo"):
        shutil.copytree(ROOT / package, package, ignore=shutil.ignore_patterns("__pycache__"))
    for path, text in ANOTHER_ARCHITECTURE.items():
        Path(path).write_text(textwrap.dedent(text))
    for number in range(4):
        write_photo(Path("d", "ab"[number % 2], f"{number}.jpg"), number)
    code = """
        import json, zoo
        zoo.train("pooled", "d", "run", settings={"from_scratch": True, "steps": 2, "batch_size": 2})
        print(json.dumps([zoo.validate("run", "d").samples, zoo.inspect("run/last.pdparams").network]))
    """
    assert python(code) == [4, "Pooled with 2 classes"]
