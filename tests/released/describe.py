"""Functions, classes and commands as plain data. Run as a script, it prints the interface of the importable `zoo`.

A parameter is [kind] if it is required, and else [kind, default]. The functions that meet classes in annotations take
`path_of`, which gives a class's released path, or None for a class that is not held.

The script runs on a release's code, so it imports nothing from `tests`.
"""

import ast
import dataclasses
import inspect
import json
import sys
import typing
from enum import Enum
from functools import cached_property
from importlib import import_module
from pathlib import Path

from pydantic import BaseModel
from typer.main import get_command

PACKAGES = ("checkpoints", "serving", "zoo")
# Public, though no annotation of a result leads to them.
OTHER_CLASSES = ("zoo.runtime.workers.Worker", "zoo.runtime.workers.WorkerError", "serving.endpoints.Endpoints")
# How the network that `zoo.load` returns builds its own forward pass, which is no promise to its users.
INTERNAL_METHODS = {"zoo.models.resnet.ResNet": ("bottleneck", "consensus", "conv_norm", "residual_input")}
SPECIAL_METHODS = ("__call__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__")
KINDS = {
    inspect.Parameter.POSITIONAL_ONLY: "positional only",
    inspect.Parameter.POSITIONAL_OR_KEYWORD: "positional",
    inspect.Parameter.VAR_POSITIONAL: "*",
    inspect.Parameter.KEYWORD_ONLY: "keyword",
    inspect.Parameter.VAR_KEYWORD: "**",
}


def import_path(path):
    """What `from module import name` gives for "module.name"."""
    module, _, name = path.rpartition(".")
    return getattr(import_module(module), name)


def is_ours(cls):
    return cls.__module__.partition(".")[0] in PACKAGES


def plain(value):
    """A default or a constant in JSON's types, and free of the names of classes and functions."""
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if callable(value):
        return "<a function>"
    if value is None or isinstance(value, str | int | float):
        return value
    return "<an object>"


def parameters(function):
    described = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "self":
            continue
        described[name] = [KINDS[parameter.kind]]
        if parameter.default is not inspect.Parameter.empty:
            described[name].append(plain(parameter.default))
    return described


def constructor_parameters(cls):
    return parameters(cls if issubclass(cls, BaseModel) else cls.__init__)


def names_for_annotations(owner):
    """The globals of the module that defines `owner`, with those that it imports only for the type checker."""
    module = inspect.getmodule(owner)
    names = dict(vars(module))
    for statement in ast.parse(inspect.getsource(module)).body:
        if isinstance(statement, ast.If) and "TYPE_CHECKING" in ast.unparse(statement.test):
            exec(compile(ast.Module(statement.body, []), module.__file__, "exec"), names)
    return names


def classes_in(annotation):
    """Each class in an annotation such as `list[Cell] | None`."""
    if typing.get_origin(annotation) is None:
        return [annotation] if isinstance(annotation, type) else []
    return [cls for argument in typing.get_args(annotation) for cls in classes_in(argument)]


def held_paths(annotation, path_of):
    return [path for path in map(path_of, classes_in(annotation)) if path]


def field_annotations(cls):
    if issubclass(cls, BaseModel):
        return {name: field.annotation for name, field in cls.model_fields.items()}
    if not dataclasses.is_dataclass(cls):
        return {}
    names = {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        names |= names_for_annotations(base)
    annotations = typing.get_type_hints(cls, localns=names)
    return {field.name: annotations[field.name] for field in dataclasses.fields(cls)}


def public_members(cls):
    """The methods and properties that our own code gives a class, without those of Paddle or pydantic."""
    members = {}
    for base in filter(is_ours, reversed(cls.__mro__)):
        members |= vars(base)
    return {name: member for name, member in members.items() if name in SPECIAL_METHODS or not name.startswith("_")}


def describe_function(function, path_of):
    function = inspect.unwrap(function)
    annotations = typing.get_type_hints(function, names_for_annotations(function))
    return {"parameters": parameters(function), "returns": held_paths(annotations.get("return"), path_of)}


def describe_class(cls, path_of):
    annotations = field_annotations(cls)
    held = {name: held_paths(annotation, path_of) for name, annotation in annotations.items()}
    members = public_members(cls)
    return {
        "parameters": constructor_parameters(cls),
        "fields": list(annotations),
        "holds": {name: paths for name, paths in held.items() if paths},
        "properties": [name for name, member in members.items() if isinstance(member, property | cached_property)],
        "methods": {name: parameters(getattr(cls, name)) for name, member in members.items() if is_method(member)},
    }


def is_method(member):
    return inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)


def describe_use(value):
    """What a caller depends on: the parameters of a function or a class, and the value of a constant."""
    if isinstance(value, type):
        return {"parameters": constructor_parameters(value)}
    if callable(value):
        return {"parameters": parameters(value)}
    return {"value": plain(value)}


def describe_commands():
    """Each command by its words, such as "zoo bench run"."""
    commands = {}
    waiting = [("zoo", get_command(import_path("zoo.cli.app")))]
    while waiting:
        words, command = waiting.pop(0)
        commands[words] = describe_command(command)
        waiting += [(f"{words} {name}", inner) for name, inner in getattr(command, "commands", {}).items()]
    return commands


def describe_command(command):
    """Arguments go by their place, and options by each of their spellings."""
    arguments = []
    options = {}
    for parameter in command.params:
        default = [] if parameter.required else [plain(parameter.default)]
        if parameter.param_type_name == "argument":
            arguments.append(["one" if parameter.nargs == 1 else "many", *default])
            continue
        for spelling in parameter.opts:
            options[spelling] = [option_kind(parameter), *default]
        for spelling in parameter.secondary_opts:
            options[spelling] = ["turns off", *default]
    return {"arguments": arguments, "options": options}


def option_kind(option):
    if option.is_flag:
        return "turns on"
    return "repeatable" if option.multiple else "value"


def defining_path(value):
    return f"{value.__module__}.{value.__qualname__}"


def path_if_ours(cls):
    return defining_path(cls) if is_ours(cls) else None


def reachable_classes(constructed, returned):
    """The given classes and all that their fields hold. A constructor is held only where users call it."""
    classes = {}
    waiting = [*constructed, *returned]
    while waiting:
        path = waiting.pop()
        if path in classes:
            continue
        cls = import_path(path)
        description = describe_class(cls, path_if_ours)
        # The constructor of a pydantic record is a file format: its keys, and what a missing one means.
        if path not in constructed and not issubclass(cls, BaseModel):
            del description["parameters"]
        for name in INTERNAL_METHODS.get(path, ()):
            del description["methods"][name]
        classes[path] = {part: entries for part, entries in description.items() if entries}
        waiting += [held for paths in description["holds"].values() for held in paths]
    return dict(sorted(classes.items()))


def benchmark_imports(suite):
    """The path of each name that the asv suite imports from our packages."""
    paths = set()
    for file in suite.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom) and not node.level and node.module.partition(".")[0] in PACKAGES:
                paths |= {f"{node.module}.{alias.name}" for alias in node.names}
    return sorted(paths)


def describe_interface():
    zoo = import_module("zoo")
    public = {name: getattr(zoo, name) for name in sorted(zoo.__all__)}
    functions = {
        name: describe_function(value, path_if_ours) for name, value in public.items() if not isinstance(value, type)
    }
    constructed = [defining_path(value) for value in public.values() if isinstance(value, type)]
    returned = [path for function in functions.values() for path in function["returns"]]
    suite = Path(zoo.__file__).parent.parent / "benchmarks"
    return {
        "names": {name: defining_path(value) for name, value in public.items()},
        "functions": functions,
        "classes": reachable_classes([*constructed, *OTHER_CLASSES], returned),
        "benchmark imports": {path: describe_use(import_path(path)) for path in benchmark_imports(suite)},
        "commands": describe_commands(),
    }


if __name__ == "__main__":
    json.dump(describe_interface(), sys.stdout)
