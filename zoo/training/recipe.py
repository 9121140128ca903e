"""How a model is trained: one frozen record, from a TOML file and flags."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, model_validator

from checkpoints.errors import ZooError
from checkpoints.records import Record, parse_record, read_toml

MOST_STEPS = 10**9
_LARGEST = 1e30  # within float32


class TrainingRecipe(Record):
    """Say how `train` trains a model. It is frozen, and a recipe file has the same keys.

    Where a default depends on the model and the data, the field is None until the run starts and settles it.

    Attributes:
        format: The version of the recipe's keys.
        from_scratch: Start from random weights.
        head: "keep" the card's classifier, or make a "new" one. "auto" keeps it if the data is labelled with the
            card's classes.
        size: The input's short side in pixels, in place of the card's crop.
        seed: Fixes new weights, the order of the data, the crops and the dropout masks.
        epochs: The length of the run, in passes over the data.
        steps: The length of the run, in place of `epochs`.
        batch_size: Samples per step, for each process. By default 16 pictures on a CPU and 128 elsewhere, where a
            clip counts as its frames.
        learning_rate: The peak rate. By default 0.1 for every 256 samples of a step; for clips 0.02 for every 64.
        head_rate: Multiplies the classifier's learning rate. By default 10 for a new head on trained weights,
            5 for clips, else 1.
        freeze_norm: Keep batch norm's statistics as they are. By default only under a new head on trained weights,
            where small batches upset them.
        warmup: The share of the steps over which the rate rises to its peak.
        schedule: How the rate then falls: along a "cosine", or in "steps".
        milestones: The shares of the run at which the "steps" schedule divides the rate by 10.
        momentum: Of stochastic gradient descent.
        weight_decay: On the weights of the convolutions and of the classifier; never on batch norm or a bias.
        label_smoothing: The share of each target that is spread over all the classes.
        dropout: The share of the pooled features that is dropped. By default 0.5 for clips, else 0. A factory's
            layer has its own.
        clip_norm: The limit on the norm of each gradient.
        clip_global_norm: The limit on the norm of all the gradients together, in place of `clip_norm`.
        unclipped: Patterns, such as "fc_0.*", of the parameters that get need_clip=False: by their fluid names, or
            a factory's by their keys.
        min_area: The smallest share of a picture that a random crop keeps.
        flip: Mirror half of the samples.
        amp: Train in mixed precision, which needs a GPU.
        layout: The order of the axes inside the network.

    Raises:
        pydantic.ValidationError: A key is unknown, a value is out of range, or both kinds of clipping are given.
    """

    format: Literal[1] = 1
    from_scratch: bool = False
    head: Literal["auto", "keep", "new"] = "auto"
    size: int | None = Field(None, ge=16, le=1024)
    seed: int = Field(0, ge=0, lt=2**32)
    epochs: float = Field(10, gt=0, le=10**6)
    steps: int | None = Field(None, ge=0, le=MOST_STEPS)
    batch_size: int | None = Field(None, ge=1, le=8192)
    learning_rate: float | None = Field(None, gt=0, le=_LARGEST)
    head_rate: float | None = Field(None, gt=0, le=_LARGEST)
    freeze_norm: bool | None = None
    warmup: float = Field(0.05, ge=0, lt=1)
    schedule: Literal["cosine", "steps"] = "cosine"
    milestones: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = (1 / 3, 2 / 3, 8 / 9)
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: float = Field(1e-4, ge=0, le=_LARGEST)
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    dropout: float | None = Field(None, ge=0, lt=1)
    clip_norm: float | None = Field(None, gt=0, le=_LARGEST)
    clip_global_norm: float | None = Field(None, gt=0, le=_LARGEST)
    unclipped: tuple[str, ...] = ()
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
        """Fill in the defaults that depend on the model and the data.

        Args:
            samples: The size of the data set.
            processes: How many share each step.
            frames: Per clip. None for a model of still pictures.
            on_cpu: Whether the run is on a CPU.
            new_head: Whether the model has other classes than its weights were trained on.

        Returns:
            A copy, in which only `size` and the limits for clipping may still be None.
        """
        pictures = 16 if on_cpu else 128
        batch_size = self.batch_size or max(1, pictures // (frames or 1))
        samples_per_step = batch_size * processes
        rate_per_sample = 0.02 / 64 if frames else 0.1 / 256
        fine_tuning = new_head and not self.from_scratch
        if fine_tuning:
            head_rate = 10.0
        elif frames:
            head_rate = 5.0
        else:
            head_rate = 1.0
        defaults = {
            "batch_size": batch_size,
            "steps": math.ceil(self.epochs * samples / samples_per_step),
            "learning_rate": samples_per_step * rate_per_sample,
            "head_rate": head_rate,
            "freeze_norm": fine_tuning,
            "dropout": 0.5 if frames else 0.0,
        }
        missing = {key: value for key, value in defaults.items() if getattr(self, key) is None}
        return self.model_copy(update=missing)

    def rate(self, step: int) -> float:
        """Give a step's learning rate under a settled recipe.

        Args:
            step: Counted from 0.

        Returns:
            The rate, before `head_rate` multiplies it for the classifier.
        """
        peak = self.learning_rate or 0.0
        total = max(1, self.steps or 0)
        warmup_steps = int(self.warmup * total)
        if step < warmup_steps:
            return peak * (step + 1) / (warmup_steps + 1)
        if self.schedule == "steps":
            milestones_passed = sum(step >= round(share * total) for share in self.milestones)
            return float(peak * 0.1**milestones_passed)
        angle = math.pi * (step - warmup_steps) / (total - warmup_steps)
        return peak * (1 + math.cos(angle)) / 2


def read_recipe(recipe: str | Path | TrainingRecipe | None, overrides: Mapping[str, object]) -> dict[str, object]:
    """The keys that were really given, checked. Overrides that are None were not given."""
    given: dict[str, object] = {}
    origin = "the recipe"
    if isinstance(recipe, TrainingRecipe):
        given = recipe.model_dump(exclude_unset=True)
    elif recipe is not None:
        if not Path(recipe).is_file():
            raise ZooError(f"the recipe {recipe} does not exist")
        given = read_toml(Path(recipe))
        origin = str(recipe)
    if overrides.get("epochs") is not None:
        given.pop("steps", None)  # they would hide the epochs
    given |= {key: value for key, value in overrides.items() if value is not None}
    return parse_record(TrainingRecipe, given, origin).model_dump(exclude_unset=True)
