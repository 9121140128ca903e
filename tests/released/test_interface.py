"""Today's code offers all that each release's snapshot records."""

import os
import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

import zoo
from tests.released.breaks import class_breaks, command_breaks, function_breaks, output_breaks, parameter_breaks
from tests.released.describe import (
    describe_class,
    describe_commands,
    describe_function,
    describe_use,
    import_path,
)
from tests.released.invocations import INVOCATIONS, Workspace
from tests.released.releases import RELEASES, read_snapshot
from tests.released.results import assert_released_classes
from tests.support import card_file, python


def entries(section):
    """A test for each entry in a section of each snapshot."""
    return [
        pytest.param(commit, name, released, id=f"{commit}-{name}")
        for commit in RELEASES
        for name, released in read_snapshot(commit)[section].items()
    ]


@cache
def released_paths(commit):
    """Today's classes, each with the released path that imports it. One that no longer imports fails its own test."""
    paths = {}
    for path in read_snapshot(commit)["classes"]:
        try:
            paths[import_path(path)] = path
        except (ImportError, AttributeError):
            continue
    return paths


@pytest.mark.parametrize(("commit", "name", "path"), entries("names"))
def test_a_public_name_imports_from_its_released_module(commit, name, path):
    assert name in zoo.__all__
    assert import_path(path) is getattr(zoo, name)


@pytest.mark.parametrize(("commit", "name", "released"), entries("functions"))
def test_a_function_keeps_its_parameters_and_its_result(commit, name, released):
    today = describe_function(getattr(zoo, name), released_paths(commit).get)
    assert function_breaks(released, today) == []


@pytest.mark.parametrize(("commit", "path", "released"), entries("classes"))
def test_a_class_keeps_its_path_fields_and_methods(commit, path, released):
    today = describe_class(import_path(path), released_paths(commit).get)
    assert class_breaks(released, today) == []


@pytest.mark.parametrize(("commit", "path", "released"), entries("benchmark imports"))
def test_what_a_copy_of_the_asv_suite_imports(commit, path, released):
    today = describe_use(import_path(path))
    assert today.get("value") == released.get("value")
    assert parameter_breaks(released.get("parameters", {}), today.get("parameters", {})) == []


@pytest.mark.parametrize("commit", RELEASES)
def test_the_cheap_functions_return_the_released_classes(commit, tiny):
    assert_released_classes(commit, "load_card", zoo.load_card("resnet50.a1_in1k"))
    assert_released_classes(commit, "inspect", zoo.inspect(tiny.source.path))
    assert_released_classes(commit, "convert", zoo.convert(tiny.source.path, "tiny.pdparams"))
    with pytest.raises(AssertionError, match="is no instance of"):
        assert_released_classes(commit, "validate", tiny)


def test_a_workers_failure_has_its_kind():
    from zoo.runtime.workers import Worker, WorkerError

    with Worker() as worker:
        assert worker.call(abs, -2) == 2
        with pytest.raises(WorkerError) as failure:
            worker.call(int, "x")
        with pytest.raises(WorkerError) as crash:
            worker.call(os.abort)
    assert (failure.value.kind, crash.value.kind) == ("failed", "crashed")
    assert isinstance(failure.value, zoo.ZooError)


@pytest.mark.parametrize("module", ["serving.backend", "zoo.deployment.preprocess"])
def test_a_module_that_tritons_model_files_name(module):
    """These import only inside Triton. test_formats.py serves through them."""
    assert find_spec(module) is not None


def test_the_function_that_install_scripts_call():
    from serving.installation import install_backend

    install_backend(Path("backends"))
    assert "TritonPythonModel" in Path("backends/paddle/model.py").read_text()


def test_importing_the_asv_plugin_registers_its_environment():
    """asv imports the module that a user's asv.conf.json names, and takes no name from it."""
    code = """
        import json
        import zoo.benchmarking.asv_plugin
        from asv.environment import get_environment_class_by_name
        print(json.dumps(get_environment_class_by_name("zoo").tool_name))
    """
    assert python(code) == "zoo"


@pytest.fixture(scope="module")
def commands():
    return describe_commands()


@pytest.mark.parametrize(("commit", "words", "released"), entries("commands"))
def test_a_command_keeps_its_arguments_and_flags(commands, commit, words, released):
    assert words in commands
    assert command_breaks(released, commands[words]) == []


@pytest.fixture(scope="module")
def workspace(tiny, photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    shutil.copy(card_file(tiny), folder)
    shutil.copy(tiny.source.path, folder)
    shutil.copytree(photos, folder / "photos")
    return Workspace(folder)


def output_entries():
    return [
        pytest.param(name, released, id=f"{commit}-{name}", marks=[] if INVOCATIONS[name].quick else pytest.mark.slow)
        for commit in RELEASES
        for name, released in read_snapshot(commit)["outputs"].items()
    ]


@pytest.mark.parametrize(("name", "released"), output_entries())
def test_a_command_keeps_its_json_keys_and_exit_code(workspace, name, released):
    assert output_breaks(released, workspace.output(name)) == []
