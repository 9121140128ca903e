"""Models as users bring them: exports with and without an inference.yml, and factories."""

import textwrap
from pathlib import Path

import numpy as np
import tomli_w
import yaml

from serving.paddle_import import import_paddle
from tests.support import CLASSES
from zoo.core.modes import dynamic_graph

MEAN = [0.485, 0.456, 0.406]
STD = [0.229, 0.224, 0.225]
NORMALISE = {"NormalizeImage": {"channel_num": 3, "mean": MEAN, "std": STD, "order": "", "scale": 1 / 255}}
CENTRE_CROP = [{"ResizeImage": {"resize_short": 36}}, {"CropImage": {"size": 32}}]
SMALL_RECIPE = {"resize": 36, "crop": 32}

NET = """
    import paddle
    from paddle import nn

    class Net(nn.Layer):
        def __init__(self, width, softmax):
            super().__init__()
            self.head = nn.Linear(width, 8)  # declared before what it follows
            self.body = nn.Sequential(nn.Conv2D(3, width, 3, 2), nn.BatchNorm2D(width), nn.LeakyReLU())
            self.drop = nn.Dropout(0.3)
            self.softmax = softmax

        def forward(self, x):
            scores = self.head(self.drop(nn.functional.adaptive_avg_pool2d(self.body(x), 1).flatten(1)))
            return nn.functional.softmax(scores) if self.softmax else scores

    def make(width=8, softmax=False):
        return Net(width, softmax)
"""


def small_layer(softmax=False, seed=0, classes=8):
    """YOLO's block, on which Paddle 3.3's oneDNN crashes, under a head with large weights."""
    paddle = import_paddle()
    paddle.seed(seed)
    nn = paddle.nn
    head = nn.Linear(8, classes, weight_attr=nn.initializer.Normal(0, 2))
    layers = [nn.Conv2D(3, 8, 3, 2), nn.BatchNorm2D(8), nn.LeakyReLU(), nn.AdaptiveAvgPool2D(1), nn.Flatten(), head]
    layer = nn.Sequential(*layers, *([nn.Softmax()] if softmax else []))
    layer.eval()
    return layer


def save_export(layer, folder, *shapes):
    """As PaddleClas does, under its file names."""
    paddle = import_paddle()
    specs = [paddle.static.InputSpec(list(shape), "float32", name) for shape, name in zip(shapes, "xyz", strict=False)]
    with dynamic_graph():
        paddle.jit.save(layer, str(Path(folder) / "inference"), specs)
    return Path(folder)


def inference_yml(steps=CENTRE_CROP, classes=CLASSES, name=None):
    document = {"Global": {"model_name": name}} if name else {}
    document["PreProcess"] = {"transform_ops": [*steps, NORMALISE, {"ToCHWImage": None}]}
    document["PostProcess"] = {"Topk": {"topk": 5, "label_list": list(classes)}}
    return yaml.safe_dump(document, allow_unicode=True)


def write_classifier_export(folder, softmax=True, shape=(-1, 3, 32, 32), steps=CENTRE_CROP, seed=0):
    save_export(small_layer(softmax, seed), folder, shape)
    Path(folder, "inference.yml").write_text(inference_yml(steps))
    return Path(folder)


def write_detector_export(folder):
    """Two inputs, and two outputs that are no scores."""
    paddle = import_paddle()
    paddle.seed(0)

    class Detector(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.conv = paddle.nn.Conv2D(3, 4, 3)

        def forward(self, x, y):
            maps = self.conv(x)
            return maps, paddle.nn.functional.adaptive_avg_pool2d(maps, 1).flatten(1)[:, :2] * y

    return save_export(Detector(), folder, (-1, 3, -1, -1), (-1, 2))


def write_factory_card(path, factory, layer, recipe=SMALL_RECIPE, classes=CLASSES, **arguments):
    """With the weights of `layer`."""
    path = Path(path)
    import_paddle().save(layer.state_dict(), str(path.with_suffix(".pdparams")))
    network = {"architecture": "factory", "factory": factory, "arguments": arguments}
    source = {"path": path.with_suffix(".pdparams").name}
    fields = {"name": path.stem, "classes": classes, "source": source, "network": network, "recipe": recipe}
    path.write_text(tomli_w.dumps(fields))
    return path


def write_own_factory(folder, module, **arguments):
    """A module of the user's beside its card. Returns the card's path, and the layer whose weights it has."""
    Path(folder).mkdir(exist_ok=True)
    Path(folder, f"{module}.py").write_text(textwrap.dedent(NET))
    namespace = {}
    exec(textwrap.dedent(NET), namespace)
    import_paddle().seed(0)
    layer = namespace["make"](**arguments)
    layer.eval()
    return write_factory_card(Path(folder, "own.toml"), f"{module}:make", layer, **arguments), layer


def lively_mobilenet():
    """With statistics from a batch: with the initial ones its signal dies out, and every picture scores alike."""
    paddle = import_paddle()
    paddle.seed(0)
    layer = paddle.vision.models.mobilenet_v3_small(scale=0.35, num_classes=len(CLASSES))
    norms = [each for each in layer.sublayers() if isinstance(each, paddle.nn.BatchNorm2D)]
    for norm in norms:
        norm._momentum = 0.0
    random = np.random.default_rng(0)
    tints = random.standard_normal((64, 3, 1, 1), np.float32)
    layer(paddle.to_tensor(random.standard_normal((64, 3, 32, 32), np.float32) + tints))
    for norm in norms:  # a tiny variance would blow up the rounding
        norm._variance.set_value(norm._variance + 0.1 * norm._variance.mean())
    layer.eval()
    return layer
