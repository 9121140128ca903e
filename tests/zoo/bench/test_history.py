"""Reading a history that is damaged, foreign or in use."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from tests.histories import FOLDER, declare, write_run
from zoo.bench import history
from zoo.bench.gates import all_standings
from zoo.bench.history.code import check_out, commit_tree
from zoo.bench.history.reading import read_history
from zoo.jobs.bench_report.cells import cell, gate_result

TIME = "suite.time_work"
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


def places_in(value):
    """Each (container, key) at any depth."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in [(value, key), *places_in(value[key])]]


@given(st.data(), st.booleans(), ANY_JSON)
def test_any_value_anywhere_is_read_or_refused(data, in_suite, value):
    suite = FOLDER / history.SUITE
    suite.unlink(missing_ok=True)
    declare(TIME, params=[["1", "2"]], param_names=["n"])
    write_run(1, {TIME: [1, 2]})
    last = write_run(2, {TIME: [1, 4]})
    file = suite if in_suite else last
    stored = json.loads(file.read_text())
    container, key = data.draw(st.sampled_from(places_in(stored)))
    container[key] = value
    file.write_text(json.dumps(stored))
    with suppress(zoo.ZooError):
        for standing in all_standings(read_history(FOLDER), 0.1):
            assert gate_result("row", standing).verdict in ("pass", "fail", "inconclusive")
            assert cell("row", standing.measurement, standing.reference).text()


@pytest.mark.parametrize("name", ["results/m/1-3.3.json", history.SUITE, "runs/1.json", "accepted.json", "bench.json"])
@pytest.mark.parametrize("text", ['{"date": 1', "[]", "[" * 100_000])
def test_a_damaged_file_is_named(name, text):
    write_run(1, {TIME: 1})
    (FOLDER / name).parent.mkdir(exist_ok=True)
    (FOLDER / name).write_text(text)
    with pytest.raises(zoo.ZooError, match=f"{name} is damaged"):
        zoo.bench_report(FOLDER)


def test_a_newer_format_is_refused():
    write_run(1, {TIME: 1})
    (FOLDER / "bench.json").write_text('{"format_version": 3}')
    with pytest.raises(zoo.ZooError, match="from a newer release"):
        zoo.bench_report(FOLDER)


def test_one_command_writes_at_a_time():
    write_run(1, {TIME: 1})
    with history.locked(FOLDER), pytest.raises(zoo.ZooError, match="another `zoo bench` is writing"):
        zoo.bench_accept(FOLDER)


def test_code_comes_back_byte_for_byte(tmp_path):
    files = {"a.py": b"x = 1\r\n", ".gitignore": b"*\n", ".gitattributes": b"* text eol=lf\n"}
    Path("tree").mkdir()
    for name, content in files.items():
        Path("tree", name).write_bytes(content)
    FOLDER.mkdir()
    first, first_tree = commit_tree(FOLDER, tmp_path / "tree")
    second, second_tree = commit_tree(FOLDER, tmp_path / "tree")
    assert (first == second, first_tree == second_tree) == (False, True)
    check_out(FOLDER, first, tmp_path / "back")
    assert {file.name: file.read_bytes() for file in Path("back").iterdir()} == files
