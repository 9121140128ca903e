"""PaddleClas's `transform_ops` as a recipe. What a recipe cannot follow is refused by name."""

import re
from typing import Any, Literal

from pydantic import field_validator

from checkpoints.errors import CardError
from checkpoints.recipe import Positive, Recipe
from checkpoints.records import Record, parse_record

_FILTERS = {
    "cv2": {
        "nearest": "opencv-nearest",
        "bilinear": "opencv-linear",
        "bicubic": "opencv-cubic",
        "area": "opencv-area",
        "lanczos": "opencv-lanczos",
    },
    "pil": {name: f"pillow-{name}" for name in ("nearest", "bilinear", "bicubic", "box", "hamming", "lanczos")},
}
_NULLS = (None, "", "null", "Null", "NULL", "~")
_FRACTION = re.compile(r"\s*(\d+\.?\d*)\s*/\s*(\d+\.?\d*)\s*")
_IMAGENET = Recipe()


class _Step(Record):
    def keys(self) -> dict[str, Any]:
        """Those of a recipe that it sets."""
        return {}


class _DecodeImage(_Step):
    to_rgb: bool = True
    to_np: bool = True
    channel_first: bool = False
    backend: str = "cv2"

    def keys(self) -> dict[str, Any]:
        if self.channel_first:
            raise ValueError("channel_first would turn the picture before it is resized")
        return {"channels": "rgb" if self.to_rgb else "bgr"}


class _ResizeImage(_Step):
    resize_short: int = 0
    size: int | tuple[int, int] | None = None
    backend: str = "cv2"
    interpolation: str = "bilinear"
    return_numpy: bool = True

    def keys(self) -> dict[str, Any]:
        name = _FILTERS.get(self.backend.lower(), {}).get(self.interpolation.lower())
        if name is None:
            raise ValueError(f"the backend {self.backend} has no fixed interpolation {self.interpolation}")
        if self.resize_short > 0:
            return {"filter": name, "resize": self.resize_short, "long_side": "round"}
        if self.size is None:
            raise ValueError("it has neither resize_short nor size")
        return {"filter": name, "resize": (self.size, self.size) if isinstance(self.size, int) else self.size}


class _CropImage(_Step):
    size: int | tuple[int, int]

    def keys(self) -> dict[str, Any]:
        return {"crop": self.size, "crop_origin": "floor"}


class _NormalizeImage(_Step):
    scale: Positive = 1 / 255
    mean: tuple[float, float, float] = _IMAGENET.mean
    std: tuple[Positive, Positive, Positive] = _IMAGENET.std
    order: str = ""
    channel_num: Literal[3, "3"] = 3
    output_fp16: bool = False

    @field_validator("scale", mode="before")
    @classmethod
    def _divided(cls, scale: object) -> object:
        """Deploy configs write "1.0/255.0", for Python to evaluate."""
        fraction = _FRACTION.fullmatch(scale) if isinstance(scale, str) else None
        return float(fraction[1]) / float(fraction[2]) if fraction and float(fraction[2]) else scale

    def keys(self) -> dict[str, Any]:
        divisor = float(f"{1 / self.scale:.6g}")  # 0.00392157 is 1 / 255, cut short
        return {"divisor": divisor, "mean": self.mean, "std": self.std}


_STEPS: dict[str, type[_Step]] = {
    "DecodeImage": _DecodeImage,
    "ResizeImage": _ResizeImage,
    "CropImage": _CropImage,
    "NormalizeImage": _NormalizeImage,
    "ToCHWImage": _Step,
}


def recipe_of(transform_ops: object, origin: str) -> Recipe:
    if not isinstance(transform_ops, list) or not all(isinstance(op, dict) and len(op) == 1 for op in transform_ops):
        raise CardError(f"{origin} has no PreProcess.transform_ops, a list of steps with one key each")
    steps = [step for op in transform_ops for step in op.items()]
    _check_order([name for name, _ in steps], origin)
    keys: dict[str, Any] = {"crop": "none", "divisor": 1, "mean": (0, 0, 0), "std": (1, 1, 1)}
    for name, settings in steps:
        keys |= _keys_of(name, settings, f"{origin}, {name}")
    return parse_record(Recipe, keys, f"{origin}, as a recipe", CardError)


def _check_order(names: list[str], origin: str) -> None:
    for name in names:
        if name not in _STEPS:
            raise CardError(f"{origin} has the step {name}, and a recipe has only {', '.join(_STEPS)}")
    on_pixels = [name for name in names if name != "ToCHWImage"]
    if "ResizeImage" not in names or on_pixels != [name for name in _STEPS if name in on_pixels]:
        raise CardError(f"{origin} has the steps {', '.join(names)}, and a recipe resizes, crops and normalises once")


def _keys_of(name: str, settings: object, origin: str) -> dict[str, Any]:
    if settings in _NULLS:
        settings = {}
    if not isinstance(settings, dict):
        raise CardError(f"{origin}: its settings are not keys with values")
    given = {key: value for key, value in settings.items() if value not in _NULLS}
    step = parse_record(_STEPS[name], given, origin, CardError)
    try:
        return step.keys()
    except ValueError as error:
        raise CardError(f"{origin}: {error}") from None
