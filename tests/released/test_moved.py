"""The table of moved paths, against the modules that a release really had."""

import ast
import importlib
import pickle
import pkgutil

import pytest

from zoo.moved import MOVED


def names_defined_in(file):
    statements = ast.parse(file.read_text()).body
    names = {each.name for each in statements if isinstance(each, ast.FunctionDef | ast.ClassDef)}
    targets = [target for each in statements if isinstance(each, ast.Assign) for target in each.targets]
    return names | {target.id for target in targets if isinstance(target, ast.Name)}


@pytest.mark.parametrize("old", MOVED)
def test_each_entry_leads_to_what_the_release_had_there(release, old):
    module, _, name = old.partition(":")
    released = names_defined_in(release.root / f"{module.replace('.', '/')}.py")
    alias = importlib.import_module(module)
    assert not hasattr(alias, "__file__"), "a real module hides this entry"
    if name:
        assert name in released
        assert getattr(alias, name) is pkgutil.resolve_name(MOVED[old])
    else:
        successor = importlib.import_module(MOVED[old])
        assert {name for name in released & set(vars(successor)) if not name.startswith("_")}


def test_a_pickle_that_names_a_moved_class_loads():
    skipped = pickle.loads(b"czoo.evaluation.accuracy\nSkipped\n(Va.jpg\nVempty\ntR.")
    assert (skipped.file, skipped.reason) == ("a.jpg", "empty")


def test_a_path_that_never_existed_still_does_not():
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("zoo.workloads.nothing")
