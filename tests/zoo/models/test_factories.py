"""A function that returns a layer is a model: trusted or refused, loaded strictly, and trained."""

from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax

import zoo
from checkpoints import formats
from checkpoints.card import Card
from checkpoints.checkpoint import Checkpoint
from checkpoints.errors import CardError, CheckpointError
from serving.devices import CPU
from tests.own_models import SMALL_RECIPE, lively_mobilenet, write_factory_card, write_own_factory
from tests.support import refusal, write_photo, zoo_json
from zoo.models.sources import source_of
from zoo.runtime.known_answer import noise
from zoo.runtime.runners import open_runner

TRAINING = {"batch_size": 4, "learning_rate": 0.01, "schedule": "steps", "milestones": [], "warmup": 0}


def logits(card, runner="eager", weights=None):
    with open_runner(runner, card, source_of(card).load_weights(weights), CPU) as run:
        return run(noise(card, 0, 3))


def three_classes():
    for number in range(6):
        write_photo(Path("d", "xyz"[number % 3], f"{number}.jpg"), number)
    return "d"


@pytest.mark.oldest
@pytest.mark.parametrize("ends_in_softmax", [False, True])
def test_eager_and_exported_give_the_layers_own_probabilities(paddle, ends_in_softmax, request):
    path, layer = write_own_factory("m", f"net_{int(ends_in_softmax)}", softmax=ends_in_softmax)
    card = zoo.load_card(path, trust_code=True)
    own = layer(paddle.to_tensor(noise(card, 0, 3))).numpy()
    for runner in ("eager", "inference"):
        np.testing.assert_allclose(
            softmax(logits(card, runner), 1), own if ends_in_softmax else softmax(own, 1), atol=1e-6
        )


def test_no_command_runs_a_factory_that_is_not_trusted(photos):
    path, _ = write_own_factory("m", "net")
    Path("m/net.py").write_text("open('ran', 'w')\n" + Path("m/net.py").read_text())
    commands = [
        ("predict", path, photos / "ant/00.jpg"),
        ("validate", path, "--data", photos),
        ("check", path),
        ("fetch", path),
        ("card", path, "--record"),
        ("export", path, "models"),
        ("tune", path),
        ("train", path, "--data", photos, "--out", "run"),
        ("bench", "run", "--paddle", "current", "--card", path),
        ("upgrade", "current", "current", "--card", path),
    ]
    for command in commands:
        assert "pass --trust-code" in refusal(*command)
    assert not Path("ran").exists()
    assert zoo_json(*commands[0], "--trust-code")[0]["top"]
    assert Path("ran").exists()


def test_trust_is_for_one_cards_code():
    first, _ = write_own_factory("first", "twin")
    second, _ = write_own_factory("second", "twin")
    zoo.load(zoo.load_card(first, trust_code=True))
    with pytest.raises(CardError, match="--trust-code"):
        zoo.load(second)
    with pytest.raises(CardError, match=r"first/twin.py has that name already"):
        zoo.load(zoo.load_card(second, trust_code=True))
    second.write_text(second.read_text().replace("twin:make", "twin.py:make"))
    assert zoo.load(zoo.load_card(second, trust_code=True)).head.weight.shape == [8, 8]


@pytest.mark.parametrize(
    ("factory", "arguments", "message"),
    [
        ("paddle.vision.models.resnet:get_weights_path_from_url", {"url": "x"}, "has no model get_weights"),
        ("paddle.vision.models.resnet.paddle:load", {}, "--trust-code"),
        ("paddle.vision.models.py:resnet18", {}, "--trust-code"),
        ("paddle.vision.models:resnet18", {"pretrained": True}, "leave out `pretrained`"),
        ("paddle.vision.models:resnet18", {"depht": 3}, "fails: TypeError"),
        ("paddle.vision.models:LeNet", {}, r"given the recipe's \[2, 3, 32, 32\], fails"),
    ],
)
def test_paddles_own_package_gives_only_its_models(paddle, factory, arguments, message):
    path = write_factory_card("a.toml", factory, paddle.nn.Linear(1, 1), **arguments)
    with pytest.raises(CardError, match=message):
        zoo.load(path)


def test_a_factorys_weights_are_loaded_strictly():
    path, _ = write_own_factory("m", "strict")
    card = zoo.load_card(path, trust_code=True)
    tensors = {key: tensor.copy() for key, tensor in formats.read("m/own.pdparams").tensors.items()}
    del tensors["body.0.bias"]
    tensors["stray"] = np.ones(1, np.float32)
    tensors["body.1._variance"][0] = -1
    formats.write(Checkpoint("memory", tensors), "bad.pdparams")
    with pytest.raises(CheckpointError, match=r"1 missing: body.0.bias; 1 extra: stray; 1 with a negative variance"):
        zoo.load(card, weights="bad.pdparams")


def test_a_softmax_that_only_evaluation_has_is_not_undone_in_training(paddle):
    path, _ = write_own_factory("m", "evaluating", softmax=True)
    code = Path("m/evaluating.py")
    code.write_text(code.read_text().replace("if self.softmax", "if not self.training").replace("0.3", "0.0"))
    card = zoo.load_card(path, trust_code=True)
    model = source_of(card).layer(source_of(card).load_weights(), CPU)
    model.train()
    batch = paddle.to_tensor(noise(card, 0, 3))
    np.testing.assert_array_equal(model(batch).numpy(), model.network(batch).numpy())


@pytest.mark.parametrize("classes", [5, 8])
def test_pytorchs_square_matrices_are_transposed_or_refused(classes):
    Path(f"mlp{classes}.py").write_text(
        "from paddle import nn\n"
        "def make(): return nn.Sequential(nn.Conv2D(3, 8, 32), nn.Flatten(), nn.Linear(8, 8), nn.Linear(8, 5))\n"
    )
    random = np.random.default_rng(0)
    shapes = {"0.weight": (8, 3, 32, 32), "2.weight": (8, 8), "3.weight": (classes, 8)}
    shapes |= {"0.bias": (8,), "2.bias": (8,), "3.bias": (classes,)}
    tensors = {key: random.random(shape, np.float32) for key, shape in shapes.items()}
    formats.write(Checkpoint("memory", tensors), "t.safetensors")
    fields = {"name": "mlp", "classes": list("abcdefgh"[:classes]), "source": {"path": "t.safetensors"}}
    fields |= {"network": {"architecture": "factory", "factory": f"mlp{classes}.py:make"}, "recipe": SMALL_RECIPE}
    if classes == 8:
        with pytest.raises(CardError, match="may be Paddle's or PyTorch's"):
            zoo.load(zoo.load_card(Card.model_validate(fields), trust_code=True))
        fields["scheme"] = "pytorch"
    card = zoo.load_card(Card.model_validate(fields), trust_code=True)
    for new_classes in (None, 3):
        np.testing.assert_array_equal(zoo.load(card, new_classes=new_classes)[2].weight.numpy(), tensors["2.weight"].T)


def test_load_gives_the_factorys_own_layer_and_save_takes_it(paddle):
    factory = "paddle.vision.models:mobilenet_v3_small"
    path = write_factory_card("a.toml", factory, lively_mobilenet(), scale=0.35)  # the head follows the classes
    model = zoo.load(path)
    path.with_name("b.toml").write_text(path.read_text().replace("0.35", "1.0"))
    with pytest.raises(CheckpointError, match=r"in other sizes: conv.0.weight is \[8, 3, 3, 3\], expected \[16"):
        zoo.load("b.toml")
    assert type(model) is paddle.vision.models.MobileNetV3Small
    zoo.save(model, "copy.pdparams")
    original = formats.read("a.pdparams").tensors
    assert all(np.array_equal(original[key], tensor) for key, tensor in formats.read("copy.pdparams").tensors.items())
    assert zoo.load(path, new_classes=3)(paddle.zeros([1, 3, 32, 32])).shape == [1, 3]


@pytest.mark.oldest
def test_training_gives_a_new_head_and_resumes_exactly():
    card = zoo.load_card(write_own_factory("m", "trained")[0], trust_code=True)
    whole = zoo.train(card, three_classes(), "whole", settings=TRAINING | {"steps": 4})
    zoo.train(card, "d", "parts", settings=TRAINING | {"steps": 2})
    zoo.train(card, "d", "parts", settings=TRAINING | {"steps": 4}, resume=True)
    trained = zoo.load_card(whole.card)
    assert logits(trained).shape == (3, 3)
    np.testing.assert_array_equal(logits(trained), logits(zoo.load_card("parts")))  # so its dropout repeats too
    before = formats.read("m/own.pdparams").tensors
    after = formats.read("whole/last.pdparams").tensors
    assert not np.array_equal(before["body.0.weight"], after["body.0.weight"])
    assert np.array_equal(before["body.1._mean"], after["body.1._mean"])
    with pytest.raises(zoo.ZooError, match="dropout and layout are for built-in"):
        zoo.train(card, "d", "other", settings={"dropout": 0.5})


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["legacy", "pir"])
def test_a_static_graph_trains_and_runs_it_as_eager_mode_does(mode):
    path, _ = write_own_factory("m", "net")
    Path("m/net.py").write_text(
        Path("m/net.py").read_text().replace("Dropout(0.3)", "Identity()\n        self.body[0].bias.trainable = False")
    )
    command = ["train", path, "--trust-code", "--data", three_classes(), "--steps", 3, "--batch-size", 4]
    losses = [zoo_json(*command, "--mode", each, "--out", each)["loss"] for each in ("eager", mode)]
    assert losses[1] == pytest.approx(losses[0], abs=1e-5)
    first, last = (formats.read(file).tensors["body.0.bias"] for file in ("m/own.pdparams", f"{mode}/last.pdparams"))
    assert np.array_equal(first, last)
    predict = ["predict", mode, "d/x/0.jpg", "--trust-code", "--runner"]
    eager, static = (zoo_json(*predict, each)[0]["top"][0]["probability"] for each in ("eager", mode))
    assert static == pytest.approx(eager, abs=1e-5)


def test_a_layer_that_fails_in_training_mode_still_predicts_and_says_why_it_cannot_train(paddle):
    Path("moody.py").write_text(
        "import paddle\n"
        "class Moody(paddle.nn.Sequential):\n"
        "    def forward(self, x):\n"
        "        assert not self.training, 'labels are needed'\n"
        "        return super().forward(x.mean([2, 3]))\n"
        "def make():\n"
        "    return Moody(paddle.nn.Linear(3, 8))\n"
    )
    layer = paddle.nn.Sequential(paddle.nn.Linear(3, 8))
    card = zoo.load_card(write_factory_card("moody.toml", "moody.py:make", layer), trust_code=True)
    assert logits(card).shape == (3, 8)
    with pytest.raises(CardError, match=r"in training mode, .*labels are needed"):
        zoo.train(card, three_classes(), "run", settings={**TRAINING, "steps": 1})
