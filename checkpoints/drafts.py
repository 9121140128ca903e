"""A first card for an export or a checkpoint. What the files do not say is marked, never guessed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

import tomli_w

from checkpoints import formats
from checkpoints.card import CARD_FORMAT, FILL_IN, name_after, usable_name
from checkpoints.checkpoint import Program
from checkpoints.classes import TableName, table
from checkpoints.errors import CardError
from checkpoints.exports import Export
from checkpoints.inference_config import read_inference_config
from checkpoints.network import EXPORT, FACTORY
from checkpoints.recognition import Identity, identify

_PICTURE_HINTS = {
    "resize": "the short side, such as 256, or [width, height]",
    "long_side": 'beside a short side: "round" for PaddleClas, "truncate" for torchvision',
    "filter": 'such as "opencv-linear" for PaddleClas, or "pillow-bilinear" for torchvision',
    "crop": 'such as 224, or [width, height], or "none"',
    "crop_origin": '"floor" for PaddleClas, "round" for torchvision',
    "channels": '"rgb" or "bgr"',
    "divisor": "pixels become (value / divisor - mean) / std; most often 255",
    "mean": "for ImageNet [0.485, 0.456, 0.406]",
    "std": "for ImageNet [0.229, 0.224, 0.225]",
}
_CLIP_HINTS = {"frames": "of each clip, such as 8", "sampling": '"paddlevideo" or "fluid"'}
_SHIFT_HINT = "true for TSM and PP-TSM, false for TSN, whose tensors are the same (PP-TSN needs a factory or an export)"
_FEATURE_SCALE_HINT = "1, or 0.5 if it was trained with fluid's default dropout of 0.5, which scales at inference"


@dataclass(frozen=True)
class Unknown:
    hint: str


Keys = dict[str, object]


@dataclass(frozen=True)
class Draft:
    keys: Keys
    tables: dict[str, Keys]
    notes: list[str] = field(default_factory=list)

    @property
    def unknown(self) -> list[str]:
        """The keys that the user must fill in."""
        dotted = {f"{name}.{key}": value for name, keys in self.tables.items() for key, value in keys.items()}
        return [key for key, value in (self.keys | dotted).items() if isinstance(value, Unknown)]

    def text(self) -> str:
        advice = f'# Replace each "{FILL_IN}". A line of the recipe that you remove takes its default.\n'
        tables = (f"\n[{name}]\n{_lines(keys)}" for name, keys in self.tables.items())
        return (advice if self.unknown else "") + _lines(self.keys) + "".join(tables)


def _lines(keys: Mapping[str, object]) -> str:
    def line(key: str, value: object) -> str:
        if isinstance(value, Unknown):
            return f'{key} = "{FILL_IN}"  # {re.sub(r"[^ -~]", "?", value.hint)}\n'
        return tomli_w.dumps({key: value})

    return "".join(line(key, value) for key, value in keys.items() if value is not None)


def draft_for_export(export: Export, program: Program, source: Path) -> Draft:
    """`program` has its public names, and `source` is the export's path as the card is to have it."""
    config = read_inference_config(export)
    name = usable_name(config.name or name_after(export.path))
    network: Keys = {"architecture": EXPORT}
    tables: dict[str, Keys] = {"source": {"path": str(source)}, "network": network}
    shape = program.inputs[0].shape if len(program.inputs) == 1 else ()
    scores = [spec for spec in program.outputs if len(spec.shape) > 1 and all(size == 1 for size in spec.shape[2:])]
    if len(shape) not in (4, 5) or shape[-3] not in (3, -1) or not scores:
        note = "it does not map RGB pictures, [N, 3, H, W], to scores, so it can only be served, timed and compared"
        return Draft({"format": CARD_FORMAT, "name": name, "classes": "none"}, tables, [note])

    names = [spec.name for spec in program.outputs]
    if len(names) > 1 and "logits" not in names:
        network["output"] = Unknown(f"the one with the scores, of {', '.join(names)}")
    if config.recipe:
        tables["recipe"] = config.recipe.model_dump(mode="json")
    else:
        height, width = shape[-2:]
        tables["recipe"] = _unknown_recipe(is_video=len(shape) == 5)
        if min(height, width) > 0:
            tables["recipe"]["crop"] = width if width == height else [width, height]
        if len(shape) == 5 and shape[1] > 0:
            tables["recipe"]["frames"] = shape[1]
    classes = config.classes or _unknown_classes(scores[0].shape[1])
    return Draft({"format": CARD_FORMAT, "name": name, "classes": classes}, tables, config.gaps)


def draft_for_checkpoint(path: Path, source: Path) -> Draft:
    checkpoint = formats.read(path)
    if not checkpoint.tensors:
        raise CardError(f"{path} holds no weights")
    identity = identify(checkpoint)
    if identity and identity.reading.is_whole:
        return _draft_for_built_in(identity, path, source)
    network: Keys = {
        "architecture": FACTORY,
        "factory": Unknown('the function that makes its layer, such as "paddle.vision.models:mobilenet_v2"'),
    }
    keys = {"format": CARD_FORMAT, "name": usable_name(name_after(path)), "classes": _unknown_classes(-1)}
    tables: dict[str, Keys] = {"source": {"path": str(source)}, "network": network, "recipe": _unknown_recipe(False)}
    return Draft(keys, tables, ["its tensors are those of no built-in architecture, so the card needs a factory"])


def _draft_for_built_in(identity: Identity, path: Path, source: Path) -> Draft:
    """Paddle 1.x named an image network and its video twin alike, so there the names decide nothing."""
    scheme = identity.reading.scheme
    candidates = identity.likeliest().architectures
    if scheme is not identity.reading.blueprint.schemes[0]:
        candidates = [each for each in candidates if each.video == scheme.made_for_video] or candidates
    names = " or ".join(f'"{each.name}"' for each in candidates)
    architecture = candidates[0].name if len(candidates) == 1 else Unknown(f"{names}, which have the same tensors")
    network: Keys = {"architecture": architecture}
    if for_video := [each for each in candidates if each.video]:
        only = "" if for_video == candidates else "for an image network remove this line; "
        network["shift"] = Unknown(only + _SHIFT_HINT)
        if scheme.name == "fluid":
            network["feature_scale"] = Unknown(only + _FEATURE_SCALE_HINT)
    tables: dict[str, Keys] = {
        "source": {"path": str(source)},
        "network": network,
        "recipe": _unknown_recipe(is_video=all(each.video for each in candidates)),
    }
    name = usable_name(name_after(path))
    return Draft({"format": CARD_FORMAT, "name": name, "classes": _unknown_classes(identity.classes)}, tables)


def _unknown_recipe(is_video: bool) -> Keys:
    return {key: Unknown(hint) for key, hint in (_PICTURE_HINTS | (_CLIP_HINTS if is_video else {})).items()}


def _unknown_classes(count: int) -> Unknown:
    """A negative `count` is not known either."""
    names = f"its {count} names" if count > 0 else "their names"
    tables = [f', or "{name}"' for name in get_args(TableName) if count == len(table(name))]
    return Unknown(f'{names} in the order of its scores, as in ["cat", "dog"]{"".join(tables)}')
