"""Naming schemes: what each publisher calls the tensors of a ResNet, derived by rule."""

from collections.abc import Callable
from functools import partial

from checkpoints.architectures.resnet.topology import FC_BIAS, FC_WEIGHT, NORM_ROLES, Topology, Unit
from checkpoints.blueprint import Names, Scheme

_PADDLE_NORM = ("weight", "bias", "_mean", "_variance")
_TORCH_NORM = ("weight", "bias", "running_mean", "running_var")
_AUTOMATIC_NORM = ("w_0", "b_0", "w_1", "w_2")
_POSITION = {"2a": 0, "2b": 1, "2c": 2}


def _fluid(topology: Topology) -> Names:
    names = [unit.tensor(role) for unit in topology.units for role in ("weights", *NORM_ROLES)]
    return {name: name for name in (*names, FC_WEIGHT, FC_BIAS)}


def _dotted(
    layers: Callable[[Topology, Unit], tuple[str, str]], norm: tuple[str, ...], fc: str, topology: Topology
) -> Names:
    """State-dict keys, given the paths of each unit's convolution and batch norm."""
    names = {}
    for unit in topology.units:
        conv_path, norm_path = layers(topology, unit)
        names[unit.tensor("weights")] = f"{conv_path}.weight"
        names |= {unit.tensor(role): f"{norm_path}.{key}" for role, key in zip(NORM_ROLES, norm, strict=True)}
    return names | {FC_WEIGHT: f"{fc}.weight", FC_BIAS: f"{fc}.bias"}


def _automatic(norm_layer: str, shortcut_first: bool, topology: Topology) -> Names:
    """The names that Paddle makes up, which number the layers in the order of their creation."""
    units = topology.units
    if shortcut_first:
        units = sorted(units, key=lambda unit: (unit.branch != "stem", unit.stage, unit.block, unit.branch))
    names = {}
    for number, unit in enumerate(units):
        names[unit.tensor("weights")] = f"conv2d_{number}.w_0"
        for role, suffix in zip(NORM_ROLES, _AUTOMATIC_NORM, strict=True):
            names[unit.tensor(role)] = f"{norm_layer}_{number}.{suffix}"
    return names | {FC_WEIGHT: "linear_0.w_0", FC_BIAS: "linear_0.b_0"}


def _paddlevideo_names(topology: Topology) -> Names:
    names = _fluid(topology)
    for number, unit in enumerate(topology.units):
        names[unit.tensor("mean")] = f"batch_norm2d_{number}.w_0"
        names[unit.tensor("variance")] = f"batch_norm2d_{number}.w_1"
    return names


def _vision(topology: Topology, unit: Unit) -> tuple[str, str]:
    if unit.branch == "stem":
        return "conv1", "bn1"
    block = f"layer{unit.stage + 1}.{unit.block}"
    if unit.branch == "1":
        return f"{block}.downsample.0", f"{block}.downsample.1"
    number = _POSITION[unit.branch] + 1
    return f"{block}.conv{number}", f"{block}.bn{number}"


def _paddleclas_branch(unit: Unit) -> str:
    return "short" if unit.branch == "1" else f"conv{_POSITION[unit.branch]}"


def _paddleclas(topology: Topology, unit: Unit) -> tuple[str, str]:
    number = sum(topology.stages[: unit.stage]) + unit.block
    path = f"stem.{unit.block}" if unit.branch == "stem" else f"blocks.{number}.{_paddleclas_branch(unit)}"
    return f"{path}.conv", f"{path}.bn"


def _paddleclas_2_0(topology: Topology, unit: Unit) -> tuple[str, str]:
    if unit.branch == "stem":
        path = f"conv{unit.place}" if topology.vd else "conv"
    else:
        block = f"bb_{unit.stage}_{unit.block}" if topology.vd else f"res{unit.place}"
        path = f"{block}.{_paddleclas_branch(unit)}"
    return f"{path}._conv", f"{path}._batch_norm"


def _paddlevideo(topology: Topology, unit: Unit) -> tuple[str, str]:
    conv, norm = _paddleclas_2_0(topology, unit)
    return f"backbone.{conv}", f"backbone.{norm}"


def _huggingface(topology: Topology, unit: Unit) -> tuple[str, str]:
    if unit.branch == "stem":
        path = "resnet.embedder.embedder"
    else:
        branch = "shortcut" if unit.branch == "1" else f"layer.{_POSITION[unit.branch]}"
        path = f"resnet.encoder.stages.{unit.stage}.layers.{unit.block}.{branch}"
    return f"{path}.convolution", f"{path}.normalization"


def _mmaction2(topology: Topology, unit: Unit) -> tuple[str, str]:
    path = "backbone." + _vision(topology, unit)[0].removesuffix(".0")
    # The shift wraps each block's first convolution, and holds it as `net`.
    return f"{path}.conv.net" if unit.branch == "2a" else f"{path}.conv", f"{path}.bn"


_clas_names = partial(_automatic, "batch_norm", False)
_paddlex_names = partial(_automatic, "batch_norm2d", False)
_vision_names = partial(_automatic, "batch_norm2d", True)

FLUID = Scheme("fluid", _fluid, _fluid)
VISION = Scheme("vision", partial(_dotted, _vision, _PADDLE_NORM, "fc"), _vision_names)
PADDLECLAS = Scheme("paddleclas", partial(_dotted, _paddleclas, _PADDLE_NORM, "fc"), _clas_names)
PADDLECLAS_2_0 = Scheme("paddleclas_2_0", partial(_dotted, _paddleclas_2_0, _PADDLE_NORM, "out"), _fluid)
PADDLEVIDEO = Scheme(
    "paddlevideo", partial(_dotted, _paddlevideo, _PADDLE_NORM, "head.fc"), _paddlevideo_names, made_for_video=True
)
NVIDIA = Scheme("nvidia", _clas_names, _clas_names)
PADDLEX = Scheme("paddlex", _paddlex_names, _paddlex_names)
TIMM = Scheme("timm", partial(_dotted, _vision, _TORCH_NORM, "fc"), None)
HUGGINGFACE = Scheme("huggingface", partial(_dotted, _huggingface, _TORCH_NORM, "classifier.1"), None)
MMACTION2 = Scheme("mmaction2", partial(_dotted, _mmaction2, _TORCH_NORM, "cls_head.fc_cls"), None, made_for_video=True)

SCHEMES = (FLUID, VISION, PADDLECLAS, PADDLECLAS_2_0, PADDLEVIDEO, NVIDIA, PADDLEX, TIMM, HUGGINGFACE, MMACTION2)
VD_SCHEMES = (FLUID, PADDLECLAS, PADDLECLAS_2_0, PADDLEVIDEO, PADDLEX)
NESTED_SCHEMES = (VISION, PADDLECLAS, PADDLECLAS_2_0, PADDLEVIDEO)
"""Those whose keys spell a tree of Paddle layers."""
WITH_FIRST_SHORTCUT = (PADDLECLAS, PADDLECLAS_2_0, PADDLEVIDEO, PADDLEX)
"""Those whose first basic block has a convolution as its shortcut, unless it is asked not to."""
WITHOUT_FIRST_SHORTCUT = (VISION, TIMM, HUGGINGFACE)
"""Those whose first basic block never has."""
