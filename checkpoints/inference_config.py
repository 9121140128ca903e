"""PaddleClas's and PaddleX's inference.yml, as the recipe and the classes of a card."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from checkpoints.classes import TableName, table_or_names
from checkpoints.errors import CardError, some
from checkpoints.exports import CONFIG_NAMES, Export
from checkpoints.formats.blobs import Blob
from checkpoints.recipe import Recipe
from checkpoints.text import decode
from checkpoints.transforms import recipe_of

MAX_CONFIG_BYTES = 4 << 20
_JSON_NAME = "config.json"
_CLASS_ROW = re.compile(r"(\d{1,9})[\s,;]+(\S.*)")


@dataclass(frozen=True, kw_only=True)
class InferenceConfig:
    """What an export says of itself. What it does not say, or says in a way that a card cannot hold, is None."""

    is_present: bool = True
    name: str | None = None
    recipe: Recipe | None = None
    classes: TableName | tuple[str, ...] | None = None
    gaps: list[str] = field(default_factory=list)
    """Why the recipe or the classes are None."""


def read_inference_config(export: Export) -> InferenceConfig:
    found = _find_document(export)
    if found is None:
        return InferenceConfig(is_present=False, gaps=["it has no inference.yml"])
    origin, document = found
    name = _section(document, "Global").get("model_name")
    gaps = []
    recipe = classes = None
    try:
        classes = _classes(_section(document, "PostProcess"), origin, export)
    except CardError as gap:
        gaps.append(str(gap))
    try:
        recipe = recipe_of(_section(document, "PreProcess").get("transform_ops"), origin)
    except CardError as gap:
        gaps.append(str(gap))
    return InferenceConfig(name=name if isinstance(name, str) else None, recipe=recipe, classes=classes, gaps=gaps)


def _find_document(export: Export) -> tuple[str, dict[str, Any]] | None:
    """The file's name and its keys. All of a YAML file's values stay text, since a class may be called 007 or no."""
    files = {name.lower(): blob for name, blob in export.files.items()}
    for name in (*CONFIG_NAMES, _JSON_NAME):
        if name not in files:
            continue
        origin = files[name].name
        text = _text_of(files[name])
        try:
            document = json.loads(text) if name == _JSON_NAME else yaml.load(text, yaml.BaseLoader)
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise CardError(f"{origin} cannot be parsed: {' '.join(str(error).split())[:300]}") from None
        if not isinstance(document, dict):
            raise CardError(f"{origin} has no keys, where PreProcess and PostProcess were expected")
        if name != _JSON_NAME or "PreProcess" in document:
            return origin, document
    return None


def _text_of(blob: Blob) -> str:
    with blob.reader() as reader:
        if reader.size > MAX_CONFIG_BYTES:
            raise CardError(f"{blob.name} is larger than {MAX_CONFIG_BYTES >> 20} MiB, the limit for such a file")
        return decode(reader.read(reader.size), Path(blob.name), None, CardError)[0]


def _section(document: dict[str, Any], key: str) -> dict[str, Any]:
    section = document.get(key)
    return section if isinstance(section, dict) else {}


def _classes(post_process: dict[str, Any], origin: str, export: Export) -> TableName | tuple[str, ...]:
    """A training config says `name: Topk`, and a deploy config `main_indicator: Topk`."""
    step = post_process.get("main_indicator") or post_process.get("name") or ("Topk" if "Topk" in post_process else "")
    if step != "Topk":
        steps = step if step and isinstance(step, str) else some(list(post_process)) or "missing"
        raise CardError(f"the PostProcess of {origin} is {steps}, where a classifier of one label has Topk")
    topk = _section(post_process, "Topk") or post_process
    labels = topk.get("label_list")
    map_file = topk.get("class_id_map_file")
    if isinstance(labels, list) and all(isinstance(label, str | int | float) for label in labels):
        names = tuple(map(str, labels))
    elif map_file and isinstance(map_file, str):
        names = _names_by_id(_find_map_file(map_file, origin, export))
    else:
        raise CardError(f"{origin} names no classes: Topk has neither a label_list nor a class_id_map_file")
    if len(names) < 2:
        raise CardError(f"{origin} names fewer than two classes")
    return table_or_names(names)


def _find_map_file(name: str, origin: str, export: Export) -> Blob:
    """From the export's folder, or from the working folder as PaddleClas does, or beside the program."""
    for path in (export.path / name, Path(name)):
        if path.is_file():
            return Blob(str(path), path)
    if Path(name).name in export.files:
        return export.files[Path(name).name]
    raise CardError(f"the class_id_map_file of {origin}, {name}, does not exist")


def _names_by_id(blob: Blob) -> tuple[str, ...]:
    names: dict[int, str] = {}
    for number, line in enumerate(_text_of(blob).split("\n"), 1):
        row = _CLASS_ROW.fullmatch(line.strip())
        if row and int(row[1]) not in names:
            names[int(row[1])] = row[2]
        elif line.strip():
            raise CardError(f"{blob.name}, line {number}: each row must have a new id and then its class's name")
    if set(names) != set(range(len(names))):
        raise CardError(f"the ids in {blob.name} are not 0 to {len(names) - 1}")
    return tuple(names[index] for index in range(len(names)))
