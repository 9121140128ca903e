"""Whether a Triton model's labels are a card's classes, in the card's order."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from checkpoints.card import Card
from checkpoints.checkpoint import Array
from checkpoints.classes import Classes, table
from checkpoints.errors import ZooError, some
from checkpoints.text import decode
from serving.client import Client, RequestError
from serving.options import Config
from serving.repository import steps_of
from zoo.data.labels import SYNSET, LabelError, Vocabulary, without_case_or_spacing

_NUMBERED_LINE = re.compile(r"(\d+)[\s:,.]+(\S.*)")
_PLACEHOLDER = re.compile(r"(?:class|label)?[ _-]?(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Comparison:
    differing: list[int]
    """The classes whose label names something else."""
    unknown: list[int]
    """Those of which nothing can be said: there is no label, or only a number or a synset against a name."""
    reordered: bool
    """Whether each label that differs is that of another of the classes."""


def check_served_classes(
    client: Client, config: Config, card: Card, sample: Mapping[str, Array], output: str
) -> list[str]:
    """Refuse a model whose labels for `output` are not the card's classes. Returns notes on what stays unchecked.

    `config` is the model's, and `sample` is a request of one row that the model answers.
    """
    model = f"{client.model} at {client.url}"
    classes = card.class_table
    try:
        served = client.labels(sample, _labelled_like(config, output), len(classes) + 1)
    except RequestError as error:
        return [f"{model} did not tell its labels ({error.reason}), so its classes are taken to be the card's"]
    if len(served) != len(classes):
        count = len(served) if len(served) < len(classes) else f"more than {len(classes)}"
        raise ZooError(f"{model} has {count} classes, and the card {len(classes)}")
    labels = _as_text(served, model)
    comparison = compare_classes(labels, classes)
    if comparison.differing:
        raise ZooError(_refusal(model, card, labels, comparison))
    if not any(labels):
        return [f"{model} has no labels, so its classes are taken to be the card's: give its output a label_filename"]
    if comparison.unknown:
        return [
            f"{len(comparison.unknown)} of the {len(classes)} labels of {model} are missing, or cannot be compared "
            "with the card's names, so those classes are taken to be the card's"
        ]
    return []


def check_ensemble_classes(
    client: Client, config: Config, card: Card, sample: Mapping[str, Array], output: str
) -> list[str]:
    """Likewise, and for the step that gives `output` too: it may have been replaced under the ensemble's labels."""
    notes = check_served_classes(client, config, card, sample, output)
    for step in steps_of(config):
        its_outputs = [inner for inner, outer in step.get("output_map", {}).items() if outer == output]
        if its_outputs:
            version = int(step.get("model_version", -1))
            with closing(client.for_model(step["model_name"], str(version) if version >= 0 else "")) as classifier:
                its_config = classifier.config()
                inputs = its_config["input"]
                if [tensor["data_type"] for tensor in inputs] == ["TYPE_FP32"]:
                    blank = {inputs[0]["name"]: np.zeros((1, *card.recipe.shape), np.float32)}
                    is_confirmed = not check_served_classes(classifier, its_config, card, blank, its_outputs[0])
                    notes = [] if is_confirmed else notes
    return notes


def compare_classes(labels: Sequence[str], classes: Classes) -> Comparison:
    """Case, spacing, underscores, line numbers and WordNet's synonyms and synsets make no difference."""
    as_written = _compare(labels, classes)
    unnumbered = _without_line_numbers(labels)
    if as_written.differing and unnumbered:
        return _compare(unnumbered, classes)
    return as_written


def _compare(labels: Sequence[str], classes: Classes) -> Comparison:
    vocabulary = Vocabulary(classes)
    uses = Counter(labels)
    only_positions = _only_count(labels) or _only_count(classes.names)
    differing, unknown, moved = [], [], []
    for index, label in enumerate(labels):
        meant = _meanings(vocabulary, label)
        # A label that spells another class to the letter is that one, unless both classes were given it.
        if index in meant or ((not meant or uses[label] > 1) and _is_a_spelling(label, classes, index)):
            continue
        same_synset = _same_synset(label, classes.names[index])
        if same_synset and not meant:
            continue
        is_bare_synset = any(SYNSET.fullmatch(name) for name in (label, classes.names[index]))
        if not label or (not meant and (only_positions or (is_bare_synset and same_synset is None))):
            unknown.append(index)
        else:
            differing.append(index)
            moved.append(bool(meant))
    return Comparison(differing, unknown, reordered=all(moved))


def _meanings(vocabulary: Vocabulary, label: str) -> list[int]:
    try:
        return vocabulary.candidates(label) if label else []
    except LabelError:
        return []


def _is_a_spelling(label: str, classes: Classes, index: int) -> bool:
    """Such as "tench, Tinca tinca" or "n01440764 tench" for tench, and ImageNet's "crane bird" for its crane."""
    own = without_case_or_spacing(classes.label(index))
    name = SYNSET.sub("", label).strip()
    spellings = [label, name, name.partition(",")[0]]
    if classes.synsets:
        words = name.split()
        spellings += [" ".join(words[:count]) for count in range(1, len(words))]
    return own in map(without_case_or_spacing, spellings)


def _same_synset(label: str, name: str) -> bool | None:
    """Where one of the two has a synset, by ImageNet's table. None if that does not know both."""
    if not (SYNSET.search(label) or SYNSET.search(name)):
        return None
    of_label, of_name = (set(_meanings(_imagenet(), text)) for text in (label, name))
    if of_label and of_name:
        return bool(of_label & of_name)
    ids = [match[0].lower() for text in (label, name) if (match := SYNSET.search(text))]
    return ids[0] == ids[1] if len(ids) == 2 else None


@cache
def _imagenet() -> Vocabulary:
    return Vocabulary(table("imagenet-1k"))


def _counts_up(numbers: Sequence[int]) -> bool:
    return list(numbers) in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))


def _only_count(names: Sequence[str]) -> bool:
    """Names such as 0, 1, 2 or class_1, class_2 say nothing about the classes."""
    matches = [_PLACEHOLDER.fullmatch(name) for name in names]
    return all(matches) and _counts_up([int(match[1][:9]) for match in matches if match])


def _without_line_numbers(labels: Sequence[str]) -> list[str] | None:
    """PaddleClas writes "0 tench, Tinca tinca". None unless every line has its number."""
    matches = [_NUMBERED_LINE.fullmatch(label) for label in labels]
    numbered = [match for match in matches if match]
    if len(numbered) == len(labels) and _counts_up([int(match[1][:9]) for match in numbered]):
        return [match[2] for match in numbered]
    return None


def _labelled_like(config: Config, output: str) -> str:
    """`output`, unless it has no label file and another output of its shape has one."""
    outputs = config["output"]
    own = next(tensor for tensor in outputs if tensor["name"] == output)
    labelled = [each for each in (own, *outputs) if each.get("label_filename") and each["dims"] == own["dims"]]
    return str(labelled[0]["name"]) if labelled else output


def _as_text(labels: list[bytes], model: str) -> list[str]:
    """Triton hands on the lines of the label file as they were saved."""
    if not any(labels):
        return [""] * len(labels)
    text, _ = decode(b"\n".join(label.replace(b"\r", b"") for label in labels), Path(model), None, ZooError)
    return [" ".join(line.split()) for line in text.split("\n")]


def _refusal(model: str, card: Card, labels: Sequence[str], comparison: Comparison) -> str:
    classes = card.class_table
    pairs = [
        f"class {index} is {labels[index]!r} there and {classes.label(index)!r} here" for index in comparison.differing
    ]
    what = f"the classes of {card.name} in another order" if comparison.reordered else f"other classes than {card.name}"
    return (
        f"{model} serves {what} ({len(pairs)} of {len(classes)} differ): {some(pairs)}. "
        "Use the card of the served model, or correct its label file"
    )
