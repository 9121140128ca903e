"""The public API is documented, and the table of moved paths is sound. tests/released holds what was promised."""

import importlib
import inspect
import pickle
import pkgutil
import re

import pytest

import zoo
from tests.support import ROOT
from zoo.moved import MOVED

FUNCTIONS = [name for name in zoo.__all__ if inspect.isfunction(getattr(zoo, name))]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_documents_its_arguments_result_and_errors(name):
    function = getattr(zoo, name)
    text = inspect.getdoc(function)
    parameters = list(inspect.signature(function).parameters)
    arguments = text.partition("Args:")[2].partition("\n\n")[0]
    assert re.findall(r"^    (\w+):", arguments, re.MULTILINE) == parameters
    assert "Returns:" in text or "Yields:" in text or inspect.signature(function).return_annotation is None
    assert "Raises:" in text or not parameters


def test_the_api_page_has_every_name():
    page = (ROOT / "docs/api.md").read_text()
    assert [name for name in zoo.__all__ if not re.search(rf"`(zoo\.)?{name}\b", page)] == []


@pytest.mark.parametrize("old", MOVED)
def test_each_moved_path_leads_to_its_successor(old):
    if ":" in old:
        assert pkgutil.resolve_name(old) is pkgutil.resolve_name(MOVED[old])
        return
    alias, successor = importlib.import_module(old), importlib.import_module(MOVED[old])
    assert not hasattr(alias, "__file__"), "a real module hides this entry"
    public = [name for name in vars(successor) if not name.startswith("_") and f"{old}:{name}" not in MOVED]
    assert [name for name in public if inspect.isroutine(vars(successor)[name]) and name not in vars(alias)] == []


def test_a_pickle_that_names_a_moved_class_loads():
    skipped = pickle.loads(b"czoo.evaluation.accuracy\nSkipped\n(Va.jpg\nVempty\ntR.")
    assert (skipped.file, skipped.reason) == ("a.jpg", "empty")


def test_a_path_that_never_existed_still_does_not():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("zoo.workloads.nothing")
