"""How a model is trained: one frozen record, from a TOML file and flags."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, model_validator

from checkpoints.card import parse_record, read_toml
from checkpoints.errors import ZooError
from checkpoints.recipe import Record


class TrainingRecipe(Record):
    """A None depends on the model and the data, and is settled as the run starts."""

    format: Literal[1] = 1
    from_scratch: bool = False
    head: Literal["auto", "keep", "new"] = "auto"
    """auto keeps the card's classifier if the data is labelled with the card's classes."""
    size: int | None = Field(None, ge=16, le=1024)
    """The input's side, in place of the card's crop."""
    seed: int = Field(0, ge=0, lt=2**32)
    epochs: float = Field(10, gt=0)
    steps: int | None = Field(None, ge=0, le=10**9)
    """In place of `epochs`."""
    batch_size: int | None = Field(None, ge=1, le=8192)
    """For each process."""
    learning_rate: float | None = Field(None, gt=0)
    """By default 0.1 for every 256 samples of a step; TSM's 0.02 for every 64."""
    head_rate: float | None = Field(None, gt=0)
    """Multiplies the classifier's learning rate. By default 10 for a new head on trained weights, 5 for TSM, else 1."""
    freeze_norm: bool | None = None
    """Keep batch norm's statistics as they are. By default only under a new head, where small batches upset them."""
    warmup: float = Field(0.05, ge=0, lt=1)
    """The share of the steps over which the rate rises."""
    schedule: Literal["cosine", "steps"] = "cosine"
    milestones: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = (1 / 3, 2 / 3, 8 / 9)
    """The shares of the run at which the `steps` schedule divides the rate by 10."""
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: float = Field(1e-4, ge=0)
    """On the weights of the convolutions and of the classifier; never on batch norm."""
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    dropout: float | None = Field(None, ge=0, lt=1)
    """By default 0.5 for TSM, else 0."""
    clip_norm: float | None = Field(None, gt=0)
    clip_global_norm: float | None = Field(None, gt=0)
    unclipped: tuple[str, ...] = ()
    """Patterns, such as "fc_0.*", of the fluid names of the parameters that get need_clip=False."""
    min_area: float = Field(0.08, gt=0, le=1)
    flip: bool = True
    amp: bool = False
    layout: Literal["NCHW", "NHWC"] = "NCHW"

    @model_validator(mode="after")
    def _one_clip(self) -> "TrainingRecipe":
        if self.clip_norm and self.clip_global_norm:
            raise ValueError("give clip_norm or clip_global_norm, not both")
        return self

    def settled(
        self, samples: int, processes: int, frames: int | None, on_cpu: bool, new_head: bool
    ) -> "TrainingRecipe":
        batch = self.batch_size or max(1, (16 if on_cpu else 128) // (frames or 1))
        fine_tuning = new_head and not self.from_scratch
        defaults = {
            "batch_size": batch,
            "steps": math.ceil(self.epochs * samples / (batch * processes)),
            "learning_rate": batch * processes * (0.02 / 64 if frames else 0.1 / 256),
            "head_rate": 10.0 if fine_tuning else 5.0 if frames else 1.0,
            "freeze_norm": fine_tuning,
            "dropout": 0.5 if frames else 0.0,
        }
        return self.model_copy(update={key: value for key, value in defaults.items() if getattr(self, key) is None})

    def rate(self, step: int) -> float:
        """The learning rate of a step, counted from 0."""
        peak, total = self.learning_rate or 0.0, max(1, self.steps or 0)
        rising = int(self.warmup * total)
        if step < rising:
            return peak * (step + 1) / (rising + 1)
        if self.schedule == "steps":
            return float(peak * 0.1 ** sum(step >= round(share * total) for share in self.milestones))
        return peak * (1 + math.cos(math.pi * (step - rising) / (total - rising))) / 2


def read_recipe(recipe: str | Path | TrainingRecipe | None, overrides: Mapping[str, object]) -> dict[str, object]:
    """The keys that were really given, checked. Overrides that are None were not given."""
    if isinstance(recipe, str | Path) and not Path(recipe).is_file():
        raise ZooError(f"the recipe {recipe} does not exist")
    given = (
        recipe.model_dump(exclude_unset=True)
        if isinstance(recipe, TrainingRecipe)
        else read_toml(Path(recipe))
        if recipe
        else {}
    )
    if overrides.get("epochs") is not None:
        given.pop("steps", None)
    given |= {key: value for key, value in overrides.items() if value is not None}
    origin = str(recipe) if isinstance(recipe, str | Path) else "the recipe"
    return parse_record(TrainingRecipe, given, origin).model_dump(exclude_unset=True)
