"""The public API is documented. tests/released holds what was promised."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import zoo
from tests.support import ROOT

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


def test_the_api_page_has_a_row_for_every_name():
    rows = re.findall(r"^\| `(\w+)", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert sorted(rows) == sorted(zoo.__all__)


def test_type_checkers_see_the_names_that_python_does():
    statements = ast.walk(ast.parse(Path(zoo.__file__).read_text()))
    imports = [statement for statement in statements if isinstance(statement, ast.ImportFrom)]
    re_exported = {name.asname: each.module for each in imports for name in each.names if name.asname}
    assert re_exported == zoo._HOMES


def test_the_manual_has_a_row_for_every_built_in_card():
    page = (ROOT / "docs/checkpoints.md").read_text()
    rows = "\n".join(line.split("|")[1] for line in page.splitlines() if line.startswith("|"))
    assert [name for name in zoo.card_names() if f"`{name}`" not in rows] == []
