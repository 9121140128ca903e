"""A card: one frozen record per set of weights, read from a TOML file."""

import difflib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import tomli_w
from pydantic import Field, ValidationError, model_validator

from checkpoints.atomic import write_text
from checkpoints.classes import Classes, TableName, table
from checkpoints.errors import CardError, ZooError
from checkpoints.recipe import Recipe, Record
from checkpoints.text import decode
from checkpoints.topology import RESNET50_STAGES, Topology

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

DEFAULT_CARD = "resnet50.a1_in1k"
CARD_FORMAT = 1
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"
MAX_TOML_BYTES = 4 << 20
_BUILT_IN = Path(__file__).with_name("cards")

Fraction = Annotated[float, Field(ge=0, le=1)]
Split = Literal["imagenet-val", "kinetics-400-val", "ucf101-test-1"]
R = TypeVar("R", bound=Record)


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


class Network(Record):
    architecture: Literal["resnet50", "tsm"]
    stages: tuple[Annotated[int, Field(ge=1, le=26)], ...] = Field(RESNET50_STAGES, min_length=1, max_length=4)
    width: int = Field(64, ge=8, le=256, multiple_of=8)
    feature_scale: float = Field(1.0, gt=0)
    """Multiplies the pooled features, as fluid's default dropout did."""
    shift: bool = True
    """False takes the temporal shift out of a TSM, which leaves a TSN."""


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
        format: The version of the card file's format.
        name: What commands, reports and exported models call it.
        description: One line for `zoo list`.
        license: The licence of the weights.
        scheme: The naming scheme of the published file. Loading detects the scheme from the file itself.
        classes: The name of a built-in table of classes, or the labels in the order of the logits.
        source: Where the weights are, and their checksum.
        network: The architecture and its size.
        recipe: How an input is prepared.
        accuracy: The published accuracy, if any.
        known_answer: Logits that the weights must reproduce, if any.
    """

    format: Literal[1] = 1
    name: str = Field(pattern=NAME_PATTERN)
    description: str = ""
    license: str = "unknown"
    scheme: str | None = None
    classes: TableName | Annotated[tuple[str, ...], Field(min_length=2)]
    source: Source
    network: Network
    recipe: Recipe
    accuracy: Accuracy | None = None
    known_answer: KnownAnswer | None = None

    @model_validator(mode="after")
    def _consistent(self) -> "Card":
        if (self.network.architecture == "tsm") != (self.recipe.frames is not None):
            raise ValueError("recipe.frames must be set for the tsm architecture, and only for it")
        answer = self.known_answer
        if answer and len(answer.indices) != len(answer.logits):
            raise ValueError("known_answer needs one logit for each index")
        if answer and max(answer.indices) >= len(self.class_table):
            raise ValueError(f"known_answer has an index beyond the {len(self.class_table)} classes")
        return self

    @property
    def class_table(self) -> Classes:
        return table(self.classes) if isinstance(self.classes, str) else Classes(self.classes)

    @property
    def topology(self) -> Topology:
        return Topology(len(self.class_table), self.network.stages, self.network.width)


def card_names() -> list[str]:
    """List the built-in cards.

    Returns:
        Their names: the default card first, then the others in alphabetical order.
    """
    names = [path.stem for path in _BUILT_IN.glob("*.toml")]
    return sorted(names, key=lambda name: (name != DEFAULT_CARD, name))


def load_card(name: "str | Path | Card") -> Card:
    """Read a built-in card or a user's own. Its weights are not downloaded.

    Args:
        name: A built-in card's name in any case, the path of a card file, or the path of a folder with
            `card.toml`. A `Card` is returned as it is.

    Returns:
        The card. A relative `source.path` is made absolute, starting from the card's own folder.

    Raises:
        CardError: There is no such card, or its file is malformed or of a newer format.
    """
    if isinstance(name, Card):
        return name
    path = _find_card_file(name)
    fields = read_toml(path, CardError)
    if isinstance(fields.get("format"), int) and fields["format"] > CARD_FORMAT:
        raise CardError(f"{path} has card format {fields['format']}; this release reads up to {CARD_FORMAT}")
    card = parse_record(Card, fields, str(path), CardError)
    if card.source.path is None:
        return card
    weights_path = (path.parent / card.source.path).absolute()
    source = card.source.model_copy(update={"path": weights_path})
    return card.model_copy(update={"source": source})


def _find_card_file(name: str | Path) -> Path:
    if isinstance(name, str) and name.lower() in card_names():
        return _BUILT_IN / f"{name.lower()}.toml"
    path = Path(name)
    if path.is_dir():
        path = path / "card.toml"
    if not path.is_file():
        similar = difflib.get_close_matches(str(name), card_names(), n=1)
        hint = f"did you mean {similar[0]}? " if similar else ""
        raise CardError(f"unknown card {str(name)!r}: {hint}`zoo list` shows the cards; a card file's path works too")
    return path


def save_card(card: Card, path: Path) -> None:
    fields = card.model_dump(mode="json", exclude_none=True)
    fields["source"] = card.source.model_dump(mode="json", exclude_defaults=True)
    write_text(path, tomli_w.dumps(fields))


def read_toml(path: Path, error: type[ZooError] = ZooError) -> dict[str, Any]:
    if path.stat().st_size > MAX_TOML_BYTES:
        raise error(f"{path} is larger than {MAX_TOML_BYTES >> 20} MiB, the limit for a TOML file")
    text, _ = decode(path.read_bytes(), path, None, error)
    try:
        return dict(tomllib.loads(text))
    except (ValueError, RecursionError) as cause:
        raise error(f"{path} is not valid TOML: {cause}") from None


def parse_record(kind: type[R], fields: dict[str, Any], origin: str, error: type[ZooError] = ZooError) -> R:
    """Validate `fields`, reporting all that is wrong with them on one line."""
    try:
        return kind.model_validate(fields)
    except ValidationError as cause:
        problems = [_describe(problem) for problem in cause.errors()]
        raise error(f"{origin}: {'; '.join(problems[:10])}") from None


def _describe(problem: Mapping[str, Any]) -> str:
    """One of pydantic's errors as "key.subkey: what is wrong"."""
    # A part with brackets names the member of a union type, and is no key of the file.
    where = ".".join(str(part) for part in problem["loc"] if "[" not in str(part))
    what: str = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
    what = what.removeprefix("Value error, ")
    return f"{where}: {what}" if where else what
