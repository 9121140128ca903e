"""The comparison with a snapshot finds each kind of break, and lets additions through."""

from enum import Enum

import pytest

from tests.released.breaks import class_breaks, command_breaks, function_breaks, output_breaks, parameter_breaks
from tests.released.describe import parameters
from tests.released.invocations import key_paths


class Runner(str, Enum):
    EAGER = "eager"


def released(card, data=None, *, runner="eager"):
    """The signature that the others are compared with."""


@pytest.mark.parametrize(
    ("today", "expected"),
    [
        (lambda card, data=None: None, "runner is gone"),
        (lambda card, data=None, *, runner="pir": None, "runner was ['keyword', 'eager'] and is ['keyword', 'pir']"),
        (lambda card, data, *, runner="eager": None, "data was ['positional', None] and is ['positional']"),
        (lambda card, *, data=None, runner="eager": None, "data was ['positional', None] and is ['keyword', None]"),
        (lambda card, data=None, *, runner="eager", out: None, "out is new and required"),
        (lambda data=None, card=None, *, runner="eager": None, "the positional parameters were ['card', 'data']"),
        (lambda card, out=None, data=None, *, runner="eager": None, "the positional parameters were ['card', 'data']"),
    ],
)
def test_a_changed_signature_is_a_break(today, expected):
    assert parameter_breaks(parameters(released), parameters(today))[0].startswith(expected)


def test_additions_and_an_enum_of_the_same_text_are_no_break():
    def today(card="tiny", data=None, labels=None, *, out=None, runner=Runner.EAGER):
        """A new default, two new parameters, and the old default as an enum."""

    assert parameter_breaks(parameters(released), parameters(today)) == []


def test_another_result_class_is_a_break():
    before = {"parameters": {}, "returns": ["zoo.Result"]}
    assert function_breaks(before, before | {"returns": []}) == ["the result zoo.Result is gone"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"fields": ["verdict", "added", "cells"]}, []),
        ({"fields": ["verdict"]}, ["the fields were ['verdict', 'cells'] and are ['verdict']"]),
        ({"fields": ["cells", "verdict"]}, ["the fields were ['verdict', 'cells'] and are ['cells', 'verdict']"]),
        ({"holds": {}}, ["in cells, the class zoo.Cell is gone"]),
        ({"properties": []}, ["the property passed is gone"]),
        ({"methods": {}}, ["the method rows is gone"]),
        ({"methods": {"rows": {"width": ["keyword"]}}}, ["rows(): width is new and required"]),
        ({"parameters": {}}, ["cells is gone"]),
    ],
)
def test_a_changed_class(change, expected):
    before = {
        "parameters": {"cells": ["keyword"]},
        "fields": ["verdict", "cells"],
        "holds": {"cells": ["zoo.Cell"]},
        "properties": ["passed"],
        "methods": {"rows": {}},
    }
    assert class_breaks(before, before | change) == expected


def test_a_changed_command_is_a_break():
    before = {"arguments": [["one"]], "options": {"--lr": ["value", None], "--top": ["value", 5]}}
    today = {"arguments": [["one"], ["one"]], "options": {"--top": ["value", 3], "--new": ["turns on", False]}}
    assert command_breaks(before, today) == [
        "argument 2 is new and required",
        "--lr is gone",
        "--top was ['value', 5] and is ['value', 3]",
    ]


def test_a_renamed_nested_key_and_another_exit_code_are_breaks():
    before = {"verdict": "fail", "exit code": 1, "keys": key_paths({"cells": [{"low": 1}, {"high": 2}]})}
    today = {"verdict": "fail", "exit code": 0, "keys": key_paths({"cells": [{"low": 1, "upper": 2}], "new": 3})}
    assert output_breaks(before, today) == ["the exit code was 1 and is 0", "in $.cells[], the key high is gone"]
