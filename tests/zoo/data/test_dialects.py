"""Random labelled data sets in random dialects: each is read rightly or refused, and never misread."""

import csv
import io
import json
import os
import random
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain

from tests.support import touch, untrained_card
from zoo.data.dataset import read_data
from zoo.data.media import DataError
from zoo.data.options import DataOptions
from zoo.training.recipe import TrainingRecipe
from zoo.training.start import trained_card

DATA_SETS = int(os.environ.get("ZOO_TEST_DATA_SETS", 600))
LEGACY_ENCODINGS = {"cp1252": "ô", "gbk": "苹果香蕉橙子狗"}  # 猫 in GBK is also UTF-8, for è
FAMILIES = [
    ["ant", "bee", "big cat", "Dog", "sea_lion"],
    ["C", "C++", "C#", "F#", "Objective-C"],
    ["A", "A+", "A-", "a", "AB-"],
    ["01", "02", "03", "10", "007"],
    ["1", "2", "3", "5", "0"],
    ["1.5", "15", "1-5", "1 5", "-1"],
    ["バス", "ハス", "パス", "côte", "cote"],
    ["苹果", "香蕉", "橙子", "猫", "狗"],
    ["file", "label", "image", "video", "id"],
    ["train", "bus", "class 1", "class 2", "10 euro"],
    ["one, two", "semi;colon", 'say "hi"', "a|b", "it's"],
    ["=sum", "null", "NA", "logo.png", "True"],
]


@dataclass(frozen=True)
class Written:
    options: DataOptions
    classes: list[str]
    truth: dict[str, str]
    """Each file's class."""
    names_its_classes: bool


def write_data_set(root, draw):
    names = draw.choice(FAMILIES) if draw.random() < 0.7 else list(chain(*FAMILIES))
    classes = draw.sample(names, draw.randint(2, 5))
    used = draw.sample(classes, draw.randint(2, len(classes)))
    samples = [name for name in used for _ in range(draw.randint(1, 3))]
    draw.shuffle(samples)
    style = draw.choice(["name", "name", "number"])
    first = draw.choice([0, 1])
    form = draw.choice(["NFC", "NFD"])
    layout = draw.choice(["folders", "flat", "flat", "list of folders"])
    # With a class file, the data numbers its classes in an order of its own.
    order = draw.sample(classes, len(classes)) if style == "number" and draw.random() < 0.6 else None

    def label(name):
        return unicodedata.normalize(form, name) if style == "name" else str((order or classes).index(name) + first)

    def folder(name):
        return {"folders": f"{label(name)}/", "flat": "", "list of folders": f"{unicodedata.normalize(form, name)}/"}[
            layout
        ]

    stem = draw.choice(["img_{}", "{}", "my photo {}"])
    truth = {
        f"{folder(name)}{stem.format(n)}{draw.choice(['.jpg', '.PNG', '.heic'])}": name
        for n, name in enumerate(samples)
    }
    touch(*(root / file for file in truth))
    options = DataOptions(root)
    if layout != "folders":
        options = write_list(root, [(file, label(name)) for file, name in truth.items()], draw)
    states_its_first = False
    if order:
        options, states_its_first = write_class_file(root, order, first, options, draw)
    if style == "number":
        # What nothing in the data shows has to be said: numbers that are also names, or that could count from 0.
        numbers = {label(name) for name in used}
        are_names = not order and {int(number) for number in numbers} <= {int(n) for n in classes if n.isdecimal()}
        could_count_from_0 = first and not states_its_first and str(len(classes)) not in numbers
        if are_names or could_count_from_0 or draw.random() < 0.2:
            options = replace(options, numbering=["zero-based", "one-based"][first])
    return Written(options, classes, truth, names_its_classes=style == "name" or bool(order))


def write_list(root, rows, draw):
    separator = draw.choice(",;\t| ")
    header = draw.choice([None, None, ["file", "label"], ["Image", "CLASS"], ["photo", "species"]])
    table = [*([header] if header else []), *map(list, rows)]
    if separator != " " and header and draw.random() < 0.3:
        table = [[str(number or "id"), *row] for number, row in enumerate(table)]
    if separator != " " and draw.random() < 0.2:
        table = [row[::-1] for row in table]
    lines = [
        *draw.choice([[], [], ["Validation set 2024"], ["Labels", ""]]),
        *(as_line(row, separator) for row in table),
    ]
    save(root / "list.csv", lines, draw)
    return DataOptions(root / "list.csv")


def write_class_file(root, order, first, options, draw):
    form = draw.choice(["rows", "numbered", "list", "map"])
    lines = {
        "rows": [*draw.choice([[], [], ["Our classes"]]), *order],
        "numbered": [f"{number} {name}" for number, name in enumerate(order, first)],
        "list": [json.dumps(order, ensure_ascii=False)],
        "map": [json.dumps({name: number for number, name in enumerate(order, first)})],
    }[form]
    path = root / draw.choice(["labels.txt", "named.txt"])
    save(path, lines, draw)
    return replace(options, class_file=path if path.name == "named.txt" else None), form in ("numbered", "map")


def as_line(row, separator):
    if separator == " ":
        return " ".join(row)
    line = io.StringIO()
    csv.writer(line, delimiter=separator, lineterminator="").writerow(row)
    return line.getvalue()


def save(path, lines, draw):
    text = draw.choice(["\n", "\r\n"]).join(lines) + "\n"
    legacy = [name for name, letters in LEGACY_ENCODINGS.items() if all(c.isascii() or c in letters for c in text)]
    path.write_bytes(text.encode(draw.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", *legacy])))


def classes_by_file(written, training):
    card = untrained_card(written.classes)
    options = written.options
    if training:
        options = replace(options, purpose="training")
        card = trained_card(untrained_card("bcdefghijklmnopqrstuvwxyz"), TrainingRecipe(), options)
    dataset = read_data(options, card)
    if dataset.reading.missing:  # they count as skipped, which fails a run
        assert any("--encoding" in note for note in dataset.notes)
        raise DataError("names were garbled, and a note says so")
    return {file: card.classes[index] for file, index in zip(dataset.files, dataset.labels, strict=True)}


def test_each_is_read_rightly_or_refused(tmp_path):
    outcomes = Counter()
    misread = []
    for seed in range(DATA_SETS):
        written = write_data_set(tmp_path / str(seed), random.Random(seed))
        for training in (False, True)[: 1 + written.names_its_classes]:
            try:
                if classes_by_file(written, training) != written.truth:
                    misread.append((seed, training))
                outcomes["read"] += 1
            except DataError as error:
                assert "\n" not in str(error)
                outcomes["refused"] += 1
    assert misread == []
    assert outcomes["read"] > 4 * outcomes["refused"]  # to refuse everything would be no reader
