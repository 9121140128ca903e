"""A card's [network]: a built-in architecture, an inference export, or a factory."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, JsonValue, field_validator, model_validator

from checkpoints.architectures import USUAL_WIDTH, architectures
from checkpoints.blueprint import Architecture
from checkpoints.records import Record

EXPORT = "export"
FACTORY = "factory"
_FACTORY_PATTERN = r"^([A-Za-z_]\w*(\.[A-Za-z_]\w*)*|[^:\n]+\.py):[A-Za-z_]\w*$"
_KEYS_OF_BUILT_INS = ("stages", "width", "feature_scale", "shift")
_KEYS_BY_KIND = {EXPORT: ("output", "inputs", "onednn"), FACTORY: ("factory", "arguments", "code", "onednn")}


class Network(Record):
    architecture: str
    """The name of a built-in one, "export" or "factory"."""
    stages: tuple[Annotated[int, Field(ge=1, le=64)], ...] = Field((3, 4, 6, 3), min_length=1, max_length=4)
    """If it is left out, the architecture's own."""
    width: int = Field(USUAL_WIDTH, ge=8, le=256, multiple_of=8)
    feature_scale: float = Field(1.0, gt=0)
    """Multiplies the pooled features, as fluid's default dropout did."""
    shift: bool = True
    """False takes the temporal shift out of a TSM, which leaves a TSN."""
    factory: str | None = Field(None, pattern=_FACTORY_PATTERN)
    """The "module:function" or "file.py:function" that returns a paddle.nn.Layer."""
    arguments: dict[str, JsonValue] | None = None
    """The factory's, by keyword."""
    code: Path | None = None
    """The folder that has the factory's module, unless that is installed."""
    output: str | None = None
    """Which of an export's outputs holds the scores of the classes."""
    inputs: Path | None = None
    """A .npz or .npy file, on which an export that is no classifier is run."""
    onednn: bool | None = None
    """False keeps the predictor from using oneDNN."""

    @model_validator(mode="before")
    @classmethod
    def _with_usual_stages(cls, fields: Any) -> Any:
        name = fields.get("architecture") if isinstance(fields, dict) else None
        if isinstance(name, str) and name in architectures():
            return {"stages": architectures()[name].stages, **fields}
        return fields

    @field_validator("architecture")
    @classmethod
    def _is_known(cls, name: str) -> str:
        known = [*architectures(), EXPORT, FACTORY]
        if name not in known:
            raise ValueError(f"{name!r} is none of {', '.join(known)}")
        return name

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> "Network":
        suitable = ("architecture", *_KEYS_BY_KIND.get(self.architecture, _KEYS_OF_BUILT_INS))
        for key, field in type(self).model_fields.items():
            if key not in suitable and getattr(self, key) != field.default:
                raise ValueError(f'{key} has no meaning for architecture = "{self.architecture}"')
        if self.architecture == FACTORY and self.factory is None:
            raise ValueError('give the factory, as in: factory = "paddle.vision.models:mobilenet_v2"')
        return self

    @property
    def built_in(self) -> Architecture | None:
        return architectures().get(self.architecture)

    @property
    def format(self) -> int:
        """The oldest version of the card format that can hold it."""
        return 1 if self.architecture in ("resnet50", "tsm") else 2
