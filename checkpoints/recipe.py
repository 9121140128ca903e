"""How a set of weights wants its input prepared: sizes, filter, crop, colours and frames."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator


class Record(BaseModel):
    """A frozen record that refuses unknown keys, so that a typo in a file is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


Filter = Literal["pillow-bilinear", "pillow-bicubic", "pillow-nearest", "opencv-linear"]
Positive = Annotated[float, Field(gt=0)]


class Recipe(Record):
    resize: int = Field(256, ge=8, le=4096)
    """The short side after resizing."""
    long_side: Literal["truncate", "round", "4:3", "square"] = "truncate"
    """The long side keeps the aspect (truncated or rounded), or ignores it (4:3 or square)."""
    filter: Filter = "pillow-bilinear"
    """Pillow's bilinear and bicubic antialias; OpenCV's linear does not."""
    crop: int = Field(224, ge=8, le=4096)
    crop_origin: Literal["round", "floor"] = "round"
    channels: Literal["rgb", "bgr"] = "rgb"
    divisor: Positive = 255.0
    """Pixels become (value / divisor - mean) / std."""
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[Positive, Positive, Positive] = (0.229, 0.224, 0.225)
    frames: int | None = Field(None, ge=1, le=256)
    """Frames per clip; None for still images."""
    sampling: Literal["fluid", "paddlevideo"] = "paddlevideo"

    @model_validator(mode="after")
    def _crop_fits(self) -> "Recipe":
        if self.crop > self.resize:
            raise ValueError(f"crop {self.crop} is larger than resize {self.resize}")
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one prepared sample."""
        picture = (3, self.crop, self.crop)
        return picture if self.frames is None else (self.frames, *picture)

    @property
    def is_video(self) -> bool:
        return self.frames is not None

    def samples_in(self, pictures: int) -> int:
        """How many samples cost as much as so many pictures, and at least one. A clip counts as its frames."""
        return max(1, pictures // (self.frames or 1))

    def resized(self, width: int, height: int) -> tuple[int, int]:
        """The (width, height) that a picture is resized to."""
        short, long = sorted((width, height))
        if self.long_side == "square":
            long = self.resize
        elif self.long_side == "4:3":
            long = long if short == self.resize else self.resize * 4 // 3
        elif self.long_side == "round":
            long = round(long * (self.resize / short))
        else:
            long = self.resize * long // short
        return (self.resize, long) if width < height else (long, self.resize)

    def corner(self, width: int, height: int) -> tuple[int, int]:
        """The (left, top) of the centre crop in a resized picture."""
        if self.crop_origin == "floor":
            return (width - self.crop) // 2, (height - self.crop) // 2
        return round((width - self.crop) / 2), round((height - self.crop) / 2)

    def frame_numbers(self, count: int) -> list[int]:
        """Which frames, counted from 0, stand for a clip of `count` frames."""
        wanted = self.frames or 1
        if self.sampling == "paddlevideo":
            return [int(count / wanted * (i + 0.5)) if count > wanted else 0 for i in range(wanted)]
        segment = count // wanted
        return [i * segment + (segment - 1) // 2 if segment else i % count for i in range(wanted)]
