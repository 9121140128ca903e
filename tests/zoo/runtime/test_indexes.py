"""Which versions an index offers."""

from pathlib import Path

import pytest
from packaging.version import Version

import zoo
from tests.indexes import served, write_page, write_wheel
from tests.support import file_server
from zoo.runtime.indexes import versions_between


@pytest.fixture(autouse=True)
def index(tmp_path, monkeypatch):
    """An index of nightlies and releases. The usual one is on disk too, and has 90.0.0 and 90.0.5."""
    for version in ("90.0.0", "90.0.5"):
        write_wheel(tmp_path / "usual/paddlepaddle", version)
    write_page(tmp_path / "usual/paddlepaddle")
    monkeypatch.setenv("UV_DEFAULT_INDEX", (tmp_path / "usual").as_uri())
    wheels = tmp_path / "my index/paddlepaddle"
    for version in ("90.1.0", "90.2.0", "90.10.0+cpu", "91.0.0.dev20260308", "91.0.0rc1", "91.0.0"):
        write_wheel(wheels, version)
    write_wheel(wheels, "90.3.0", tag="cp27-cp27mu-linux_x86_64")
    write_page(wheels, yanked=["90.2.0"])
    return wheels.parent


def between(index, prereleases=False):
    versions = versions_between("paddlepaddle", Version("90.0.0"), Version("91.0.0"), str(index), prereleases)
    return [str(version) for version in sorted(versions)]


def test_yanked_wheels_and_another_pythons_are_left_out_however_the_index_is_named(index):
    with served(index) as address:
        for name in (index, index.name, index.as_uri(), address):
            assert between(name) == ["90.0.5", "90.1.0", "90.10.0+cpu"]


def test_pre_releases_come_on_request(index):
    assert between(index, prereleases=True)[3:] == ["91.0.0.dev20260308", "91.0.0rc1"]


def test_a_folder_of_wheels_is_an_index():
    write_wheel(Path("wheels"), "90.4.0")
    assert between("wheels") == ["90.0.5", "90.4.0"]


def test_an_index_that_cannot_be_read_is_not_taken_for_an_empty_one(monkeypatch):
    with pytest.raises(zoo.ZooError, match="the index missing is neither a folder nor an address"):
        between("missing")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with file_server(b"") as server, pytest.raises(zoo.ZooError, match="cannot list the versions of paddlepaddle"):
        server.status = 500
        between(server.url)


def test_an_open_requirement_follows_the_index(index):
    nightly = zoo.Stack("paddlepaddle>=91.0.0.dev0", "2.4.0", str(index))
    assert nightly.newest() == zoo.Stack("paddlepaddle==91.0.0", "2.4.0", str(index))
    write_wheel(index / "paddlepaddle", "92.0.0.dev20260309")
    write_page(index / "paddlepaddle")
    assert nightly.newest().paddle == "paddlepaddle==92.0.0.dev20260309"


def test_a_series_follows_its_patches(index):
    series = zoo.Stack("91.0", index=str(index))
    assert series.newest().paddle == "91.0.0"
    write_wheel(index / "paddlepaddle", "91.0.1")
    write_page(index / "paddlepaddle")
    assert series.newest().paddle == "91.0.1"


def test_what_is_not_open_stays_as_it_is():
    for name in ("current", "3.3.1", "paddlepaddle==3.3.1", str(write_wheel(Path("wheels"), "1.0"))):
        assert zoo.Stack(name).newest() == zoo.Stack(name)


def test_a_bare_version_takes_the_gpu_build_on_a_gpu():
    assert zoo.Stack("3.2").on("gpu:1").requirements()[0] == "paddlepaddle-gpu==3.2.*"
    for name, device in (("3.2", "cpu"), ("3.2", "npu"), ("paddlepaddle==3.2.2", "gpu"), ("current", "gpu")):
        assert zoo.Stack(name).on(device) == zoo.Stack(name)


def test_a_missing_gpu_build_says_where_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    hint = r"paddlepaddle-gpu==3\.3\.1.*Paddle's own index.*--index.*paddlepaddle==VERSION"
    for job in (zoo.upgrade, zoo.bisect):
        with pytest.raises(zoo.ZooError, match=hint):
            job("3.3.1", "3.4.0", device="gpu", only=["speed"])
