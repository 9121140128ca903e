"""Whether real results are instances of the classes that import from the released paths."""

from tests.released.describe import import_path
from tests.released.releases import read_snapshot


def assert_released_classes(commit, function, result):
    """`result` came from zoo.`function`. It and all that it holds are of the classes that the release named."""
    snapshot = read_snapshot(commit)
    _assert_instances(result, snapshot["functions"][function]["returns"], snapshot["classes"])


def _assert_instances(value, paths, classes):
    if isinstance(value, list | tuple):
        for item in value:
            _assert_instances(item, paths, classes)
    elif value is not None:
        matching = [path for path in paths if isinstance(value, import_path(path))]
        assert matching, f"{value!r} is no instance of {' or '.join(paths)}"
        for field, held in classes[matching[0]].get("holds", {}).items():
            _assert_instances(getattr(value, field), held, classes)
