"""A card: one frozen record of a model."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, model_validator

from checkpoints.blueprint import Blueprint
from checkpoints.classes import Classes, TableName, table
from checkpoints.errors import CardError
from checkpoints.network import EXPORT, Network
from checkpoints.recipe import Recipe
from checkpoints.records import Record

CARD_FORMAT = 2
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"

Fraction = Annotated[float, Field(ge=0, le=1)]
Split = Literal["imagenet-val", "kinetics-400-val", "ucf101-test-1"]


class Source(Record):
    """Where the weights are: exactly one of `hub`, `url` and `path`."""

    hub: str | None = None
    """A Hugging Face repository, with `file` and `revision`."""
    file: str = "model.safetensors"
    revision: str = "main"
    url: str | None = Field(None, pattern=r"^https?://")
    path: Path | None = None
    """Relative to the card's own folder."""
    sha256: str | None = Field(None, pattern=r"^[0-9a-fA-F]{64}$")
    md5: str | None = Field(None, pattern=r"^[0-9a-fA-F]{32}$")

    @model_validator(mode="after")
    def _one_place(self) -> "Source":
        if sum(place is not None for place in (self.hub, self.url, self.path)) != 1:
            raise ValueError("give exactly one of hub, url and path")
        return self


class Accuracy(Record):
    top1: Fraction
    top5: Fraction | None = None
    split: Split | None = None
    source: str


class KnownAnswer(Record):
    """Some of the logits that the original implementation gives for one seeded normal input."""

    seed: int = Field(ge=0, lt=2**32)
    indices: tuple[Annotated[int, Field(ge=0)], ...] = Field(min_length=1)
    logits: tuple[float, ...]
    source: str = ""


class Card(Record):
    """All that the zoo knows of one set of weights.

    Attributes:
        format: The version of the card file's format: 2 if it has anything that 1 could not hold.
        name: What commands, reports and exported models call it.
        description: One line for `zoo list`.
        license: The licence of the weights.
        scheme: The naming scheme of the published file. Loading detects the scheme from the file itself.
        classes: The name of a built-in table of classes, or the labels in the order of the logits. It is
            "none" for an export that is no classifier, which can only be served, timed and compared.
        source: Where the weights are, and their checksum.
        network: The architecture and its size, or the export, or the factory.
        recipe: How an input is prepared.
        accuracy: The published accuracy, if any.
        known_answer: Logits that the weights must reproduce, if any.
    """

    format: Literal[1, 2] = 1
    name: str = Field(pattern=NAME_PATTERN)
    description: str = ""
    license: str = "unknown"
    scheme: str | None = None
    classes: Literal[TableName, "none"] | Annotated[tuple[str, ...], Field(min_length=2)]
    source: Source
    network: Network
    recipe: Recipe = Recipe()
    accuracy: Accuracy | None = None
    known_answer: KnownAnswer | None = None

    @model_validator(mode="after")
    def _consistent(self) -> "Card":
        if not self.is_classifier and self.network.architecture != EXPORT:
            raise ValueError('only an export can have classes = "none"')
        if self.is_classifier and self.network.inputs:
            raise ValueError('network.inputs is for classes = "none": a classifier gets its inputs by its recipe')
        if self.known_answer and not self.is_classifier:
            raise ValueError("only a classifier has a known_answer")
        if architecture := self.network.built_in:
            if architecture.video != self.recipe.is_video:
                must = "must" if architecture.video else "must not"
                raise ValueError(f"recipe.frames {must} be set for the {architecture.name} architecture")
            _ = self.topology  # refuses a size that the architecture cannot have
        answer = self.known_answer
        if answer and len(answer.indices) != len(answer.logits):
            raise ValueError("known_answer needs one logit for each index")
        if answer and max(answer.indices) >= len(self.class_table):
            raise ValueError(f"known_answer has an index beyond the {len(self.class_table)} classes")
        vars(self)["format"] = max(self.format, self.network.format, self.recipe.format)
        return self

    @property
    def is_classifier(self) -> bool:
        return self.classes != "none"

    def require_classifier(self) -> None:
        if not self.is_classifier:
            why = f" ({self.description})" if self.description else ""
            raise CardError(
                f"{self.name} is not known as a classifier{why}: if it is one, `zoo card {self.source.path or 'PATH'}` "
                "drafts its card; as it is, it can be served, tuned, timed and compared across versions"
            )

    @property
    def class_table(self) -> Classes:
        """Raises CardError for a model that is no classifier, which stops every job that needs one."""
        self.require_classifier()
        return table(self.classes) if isinstance(self.classes, str) else Classes(self.classes)

    @property
    def topology(self) -> Blueprint:
        """The tensors of a built-in architecture."""
        if self.network.built_in is None:
            raise CardError(
                f"the network of {self.name} is not built in: its architecture is {self.network.architecture}"
            )
        blueprint = self.network.built_in.blueprint(len(self.class_table), self.network.stages, self.network.width)
        return blueprint.as_published_by(self.scheme)
