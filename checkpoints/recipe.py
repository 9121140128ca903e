"""How a set of weights wants its input prepared: sizes, filter, crop, colours and frames."""

from typing import Annotated, Literal, get_args

from pydantic import Discriminator, Field, Tag, model_validator

from checkpoints.records import Record

_FirstFilter = Literal["pillow-bilinear", "pillow-bicubic", "pillow-nearest", "opencv-linear"]
Filter = Literal[
    _FirstFilter,
    "pillow-lanczos",
    "pillow-box",
    "pillow-hamming",
    "opencv-nearest",
    "opencv-cubic",
    "opencv-area",
    "opencv-lanczos",
]
Positive = Annotated[float, Field(gt=0)]
Side = Annotated[int, Field(ge=8, le=4096)]


def _form_of(size: object) -> str:
    """So that a wrong size gets one complaint, and not one for each form that a size may take."""
    if isinstance(size, list | tuple):
        return "[pair]"
    return "[none]" if size == "none" else "[side]"


Crop = Annotated[
    Annotated[Side, Tag("[side]")]
    | Annotated[tuple[Side, Side], Tag("[pair]")]
    | Annotated[Literal["none"], Tag("[none]")],
    Discriminator(_form_of),
]
Resize = Annotated[
    Annotated[Side, Tag("[side]")] | Annotated[tuple[Side, Side], Tag("[pair]")],
    Discriminator(lambda size: "[pair]" if _form_of(size) == "[pair]" else "[side]"),
]


class Recipe(Record):
    resize: Resize = 256
    """The short side after resizing, or the width and the height."""
    long_side: Literal["truncate", "round", "4:3", "square"] = "truncate"
    """Beside a short side, the long one keeps the aspect (truncated or rounded), or ignores it (4:3 or square)."""
    filter: Filter = "pillow-bilinear"
    """Pillow's antialias, apart from its nearest. Of OpenCV's, only area does."""
    crop: Crop = 224
    """The side of the centre crop, or its width and height, or "none"."""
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
        if self.crop == "none" and isinstance(self.resize, int) and self.long_side != "square":
            raise ValueError("without a crop, all pictures need one size: give resize as [width, height]")
        if any(crop > resize for crop, resize in zip(self.size, _pair(self.resize), strict=True)):
            raise ValueError(f"crop {self.crop} is larger than resize {self.resize}")
        return self

    @property
    def format(self) -> int:
        """The oldest version of the stored formats that can hold it."""
        is_square = isinstance(self.resize, int) and isinstance(self.crop, int)
        return 1 if is_square and self.filter in get_args(_FirstFilter) else 2

    @property
    def size(self) -> tuple[int, int]:
        """The (width, height) of a prepared picture."""
        return _pair(self.resize if self.crop == "none" else self.crop)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one prepared sample."""
        width, height = self.size
        picture = (3, height, width)
        return picture if self.frames is None else (self.frames, *picture)

    @property
    def is_video(self) -> bool:
        return self.frames is not None

    def samples_in(self, pictures: int) -> int:
        """How many samples cost as much as so many pictures, and at least one. A clip counts as its frames."""
        return max(1, pictures // (self.frames or 1))

    def resized(self, width: int, height: int) -> tuple[int, int]:
        """The (width, height) that a picture is resized to."""
        if not isinstance(self.resize, int):
            return self.resize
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
        crop_width, crop_height = self.size
        if self.crop_origin == "floor":
            return (width - crop_width) // 2, (height - crop_height) // 2
        return round((width - crop_width) / 2), round((height - crop_height) / 2)

    def scaled_to(self, side: int) -> "Recipe":
        """For an input whose short side is `side`, and which keeps the same share of the picture."""
        short_side = min(self.size)

        def scaled(size: int | tuple[int, int]) -> int | tuple[int, int]:
            width, height = (round(each * side / short_side) for each in _pair(size))
            return width if isinstance(size, int) else (width, height)

        crop = self.crop if self.crop == "none" else scaled(self.crop)
        return self.model_copy(update={"resize": scaled(self.resize), "crop": crop})

    def frame_numbers(self, count: int) -> list[int]:
        """Which frames, counted from 0, stand for a clip of `count` frames."""
        wanted = self.frames or 1
        if self.sampling == "paddlevideo":
            return [int(count / wanted * (i + 0.5)) if count > wanted else 0 for i in range(wanted)]
        segment = count // wanted
        return [i * segment + (segment - 1) // 2 if segment else i % count for i in range(wanted)]


def _pair(size: int | tuple[int, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size
