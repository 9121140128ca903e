import hashlib
import socket
import subprocess
import sys

import pytest

from checkpoints.card import Source, save_card
from checkpoints.download import local_path
from checkpoints.errors import DownloadError
from checkpoints.loading import fetch
from tests.support import file_server


@pytest.fixture
def server(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("checkpoints.transfer._CHUNK", 1000)
    monkeypatch.setattr("checkpoints.transfer.RETRY.backoff_factor", 0.01)
    with file_server(tiny.source.path.read_bytes()) as server:
        yield server


def published(card, server, checksum="sha256"):
    sums = {checksum: hashlib.new(checksum, server.content).hexdigest()} if checksum else {}
    return card.model_copy(update={"source": Source(url=f"{server.url}/w.bin", **sums)})


@pytest.mark.parametrize("checksum", ["sha256", "md5", None])
def test_downloads_once_and_reports_progress(tiny, server, checksum):
    card, reports = published(tiny, server, checksum), []
    path = fetch(card, progress=lambda *report: reports.append(report))
    assert fetch(card) == path
    assert path.read_bytes() == server.content
    assert server.requests == [None]
    assert reports[-1] == ("Downloading w.bin", len(server.content), len(server.content))


def test_a_download_that_keeps_being_cut_goes_on_from_where_it_was(tiny, server):
    card = published(tiny, server)
    server.cut_after = cut = 1000 * (len(server.content) // 2000 - 1)
    assert fetch(card).read_bytes() == server.content
    assert server.requests == [None, f"bytes={cut}-", f"bytes={2 * cut}-"]


def test_a_download_that_is_always_cut_is_not_cached_and_resumes_later(tiny, server):
    card = published(tiny, server)
    server.cut_after, server.ranges = 5000, False
    with pytest.raises(DownloadError, match="was cut after 5,000 of"):
        fetch(card)
    assert not local_path(card.source).exists()
    server.cut_after, server.ranges = None, True
    assert fetch(card).read_bytes() == server.content
    assert server.requests == [None, *["bytes=5000-"] * 5]


@pytest.mark.parametrize("failure", [408, 429, 500, 503, 522, "dropped"])
def test_a_passing_failure_is_tried_again(tiny, server, failure):
    server.failures = [failure, failure]
    assert fetch(published(tiny, server)).read_bytes() == server.content
    assert len(server.requests) == 3


@pytest.mark.parametrize(("status", "requests"), [(503, 5), (403, 1)])
def test_a_lasting_failure_is_given_up(tiny, server, status, requests):
    server.status = status
    with pytest.raises(DownloadError, match=f"answered HTTP {status}"):
        fetch(published(tiny, server))
    assert len(server.requests) == requests


def test_without_a_checksum_a_damaged_cache_is_mended_too(tiny, server):
    card = published(tiny, server, None)
    path = fetch(card)
    path.write_bytes(server.content[:-1] + b"x")  # still a readable checkpoint
    assert fetch(card).read_bytes() == server.content
    for content, requests in ((server.content, 2), (server.content[:-9], 3)):  # as release 0.1 left its cache
        path.with_name(".sha256").unlink()
        path.write_bytes(content)
        assert fetch(card).read_bytes() == server.content
        assert len(server.requests) == requests


def test_a_file_that_changed_on_the_server_is_not_spliced(tiny, server):
    card, whole = published(tiny, server, None), server.content
    server.content, server.cut_after = bytes(len(whole)), 5000
    with pytest.raises(DownloadError):
        fetch(card)
    server.content, server.cut_after = whole, None
    assert fetch(card).read_bytes() == whole


def test_a_wrong_checksum_is_refused_and_a_damaged_cache_mended(tiny, server):
    card, whole = published(tiny, server), server.content
    server.content = whole[:-1] + b"x"
    with pytest.raises(DownloadError, match="not the published file: expected sha256"):
        fetch(card)
    server.content = whole
    fetch(card).write_bytes(b"rot")
    assert fetch(card).read_bytes() == whole


def test_without_a_checksum_only_the_right_network_enters_the_cache(tiny, server):
    card = published(tiny, server, None)
    server.content = b"<!DOCTYPE html><title>Sign in to the Wi-Fi</title>"
    with pytest.raises(DownloadError, match=f"the download from {server.url}"):
        fetch(card)
    assert not list(local_path(card.source).parent.glob("w.bin*"))


def test_http_errors_and_a_closed_port(tiny, server):
    server.status = 404
    with pytest.raises(DownloadError, match="answered HTTP 404"):
        fetch(published(tiny, server))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server.url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(DownloadError, match=r"cannot reach .*Connection refused"):
            fetch(published(tiny, server))


def test_processes_share_one_download(tiny, server, tmp_path):
    card, server.delay = published(tiny, server), 1
    save_card(card, tmp_path / "card.toml")
    processes = [subprocess.Popen([sys.executable, "-c", "import zoo; zoo.fetch('card.toml')"]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert server.requests == [None]
    assert local_path(card.source).read_bytes() == server.content


def test_files_of_one_name_do_not_share_a_place():
    assert local_path(Source(url="https://a.example/1/w.bin")) != local_path(Source(url="https://a.example/2/w.bin"))
