"""From a name or a path to its card, and from a card to its TOML file."""

import difflib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import tomli_w

from checkpoints.atomic import write_text
from checkpoints.card.record import CARD_FORMAT, Card, Source
from checkpoints.errors import CardError
from checkpoints.exports import Export, find_export, open_export, program_folder
from checkpoints.formats.blobs import Blob
from checkpoints.formats.sniff import sniff
from checkpoints.inference_config import InferenceConfig, read_inference_config
from checkpoints.network import EXPORT, Network
from checkpoints.recipe import Recipe
from checkpoints.records import parse_record, read_toml
from checkpoints.trust import is_paddles_own, trust

DEFAULT_CARD = "resnet50.a1_in1k"
CARD_FILE = "card.toml"
FILL_IN = "FILL IN"
"""Stands in a draft for each value that only its user knows."""
_BUILT_IN = Path(__file__).parent.with_name("cards")


def card_names() -> list[str]:
    """List the built-in cards.

    Returns:
        Their names: the default card first, then the others in alphabetical order.
    """
    names = [path.stem for path in _BUILT_IN.glob("*.toml")]
    return sorted(names, key=lambda name: (name != DEFAULT_CARD, name))


def load_card(name: "str | Path | Card", *, trust_code: bool = False) -> Card:
    """Read a built-in card or a user's own, or make one of an inference export. Its weights are not downloaded.

    Args:
        name: A built-in card's name in any case; the path of a card file or of a folder with `card.toml`; or the
            folder or tar of an export, which takes its recipe and classes from its `inference.yml`. A `Card` is
            returned as it is.
        trust_code: Let the card's factory run, in this process and its workers. One in `paddle.vision.models`
            needs no trust.

    Returns:
        The card. Its relative paths are made absolute, starting from the card's own folder. An export that does not
        say how to classify with it has the classes "none".

    Raises:
        CardError: There is no such card, or its file is malformed, unfinished or of a newer format.
        CheckpointError: The export is damaged, or holds several programs.
    """
    card = name if isinstance(name, Card) else _find_card(name)
    if trust_code:
        trust(card.network)
    return card


def card_file(name: str | Path) -> Path | None:
    """The TOML file that `name` stands for, if there is one."""
    if isinstance(name, str) and name.lower() in card_names():
        return _BUILT_IN / f"{name.lower()}.toml"
    path = Path(name)
    if (path / CARD_FILE).is_file():
        return path / CARD_FILE
    if (folder := program_folder(path)) is not None:
        return folder / CARD_FILE if (folder / CARD_FILE).is_file() else None
    return path if path.is_file() and not sniff(Blob(str(path), path).head()) else None


def _find_card(name: str | Path) -> Card:
    path = Path(name)
    if file := card_file(name):
        if file.suffix in (".yml", ".yaml"):
            raise CardError(f"{path} is no card: save it as inference.yml in its export's folder, and name the folder")
        return _read_card(file)
    if export := find_export(path):
        return card_of_export(export, read_inference_config(export))
    if path.is_file():
        raise CardError(
            f"{path} holds weights, and is neither a card nor an export: name a card of its network and pass "
            f"--weights {path}, or draft one with `zoo card {path}`"
        )
    if path.is_dir():
        raise CardError(f"unknown card {str(name)!r}: that folder has no {CARD_FILE} and no Paddle program")
    similar = difflib.get_close_matches(str(name), card_names(), n=1)
    hint = f"did you mean {similar[0]}? " if similar else ""
    raise CardError(
        f"unknown card {str(name)!r}: {hint}`zoo list` shows the cards; a card's or export's path works too"
    )


def card_of_export(export: Export, config: InferenceConfig) -> Card:
    return Card(
        name=usable_name(config.name or name_after(export.path)),
        description="; ".join(config.gaps),
        classes=config.classes if config.classes and config.recipe else "none",
        source=Source(path=export.path.absolute()),
        network=Network(architecture=EXPORT),
        recipe=config.recipe or Recipe(),
    )


def name_after(path: Path) -> str:
    """A file's name without its suffixes, or a folder's. A version of a Triton model is called as the model is."""
    path = path.resolve()
    if path.is_dir():
        return path.parent.name if path.name.isdecimal() else path.name
    return path.stem.removesuffix(".tar")


def usable_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", text).strip("_.-")[:100] or "model"


def _read_card(path: Path) -> Card:
    fields = read_toml(path, CardError)
    if isinstance(fields.get("format"), int) and fields["format"] > CARD_FORMAT:
        raise CardError(f"{path} has card format {fields['format']}; this release reads up to {CARD_FORMAT}")
    if unfilled := list(_unfilled(fields)):
        raise CardError(f'{path} is a draft: replace "{FILL_IN}" in {", ".join(unfilled)}')
    card = parse_record(Card, _said_by_its_export(fields, path) | fields, str(path), CardError)

    def absolute(relative: Path | None) -> Path | None:
        return None if relative is None else (path.parent / relative).absolute()

    code = card.network.code
    code = (path.parent / code).resolve() if code else _folder_of_the_code(card.network, path.parent)
    changes = {
        "source": card.source.model_copy(update={"path": absolute(card.source.path)}),
        "network": card.network.model_copy(update={"inputs": absolute(card.network.inputs), "code": code}),
    }
    return card.model_copy(update=changes)


def _said_by_its_export(fields: dict[str, Any], path: Path) -> dict[str, Any]:
    """The card of an export on this machine may leave the classes and the recipe to its inference.yml."""
    match fields:
        case {"classes": "none"} | {"classes": _, "recipe": _}:
            return {}
        case {"network": {"architecture": "export"}, "source": {"path": str(source)}}:
            export = open_export(path.parent / source)
        case _:
            return {}
    config = read_inference_config(export)
    said = {key: value for key, value in (("classes", config.classes), ("recipe", config.recipe)) if value}
    if config.is_present and (unsaid := {"classes", "recipe"} - {*said, *fields}):
        raise CardError(f"{path} leaves its {' and '.join(sorted(unsaid))} to its export: {'; '.join(config.gaps)}")
    return said


def _unfilled(fields: dict[str, Any]) -> Iterator[str]:
    for key, value in fields.items():
        if value == FILL_IN:
            yield key
        elif isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner, its_value in value.items() if its_value == FILL_IN)


def _folder_of_the_code(network: Network, card_folder: Path) -> Path | None:
    """The card's own folder or else the working one, whichever has the factory's module. None for an installed one."""
    if network.factory is None or is_paddles_own(network):
        return None
    module = network.factory.rpartition(":")[0]
    file = module if module.endswith(".py") else module.replace(".", "/") + ".py"
    for folder in (card_folder, Path()):
        if (folder / file).is_file() or (folder / file.removesuffix(".py") / "__init__.py").is_file():
            return folder.resolve()
    return None


def card_text(card: Card, without: Iterable[str] = ()) -> str:
    fields = card.model_dump(mode="json", exclude_none=True, exclude=set(without))
    fields["source"] = card.source.model_dump(mode="json", exclude_defaults=True)
    if card.network.built_in is None:
        fields["network"] = card.network.model_dump(mode="json", exclude_defaults=True)
    if not card.is_classifier:
        del fields["recipe"]
    return tomli_w.dumps(fields)


def save_card(card: Card, path: Path) -> None:
    write_text(path, card_text(card))
