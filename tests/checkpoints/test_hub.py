"""Downloads from a mock of the Hub. huggingface_hub reads HF_* as it is imported, so each runs in its own process."""

import hashlib
import os
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from checkpoints.card import Source, save_card
from checkpoints.download import local_path
from tests.support import ZOO, python, refusal, zoo

LIBRARY_CHUNK = 10 << 20  # the library keeps only whole chunks of a transfer that is cut


@dataclass
class Hub:
    """The repository birds/tiny with one file, weights/w.bin. Set the fields to change how it answers."""

    content: bytes
    url: str = ""
    token: str | None = None
    gated: bool = False
    status: int | None = None
    hub_headers: bool = True
    ranges: bool = True
    cut_after: int | None = None
    delay: float = 0
    failures: dict = field(default_factory=dict)
    """For HEAD and for GET, the statuses of the next requests."""
    requests: list = field(default_factory=list)
    downloads: list = field(default_factory=list)
    """The Range header of each GET of the file."""


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        body = self.answer()
        if body:
            hub = self.server.hub
            hub.downloads.append(self.headers.get("Range"))
            time.sleep(hub.delay)
            self.wfile.write(body[: hub.cut_after])

    def answer(self):
        """Send the headers, and return the body."""
        hub = self.server.hub
        hub.requests.append(self.path)
        if error := self.error(hub):
            status, code = error
            self.send(status, {"X-Error-Code": code, "Content-Length": 0})
            return b""
        start = 0
        if hub.ranges and "Range" in self.headers:
            start = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        size = len(hub.content)
        headers = {"Content-Length": size - start}
        if start:
            headers["Content-Range"] = f"bytes {start}-{size - 1}/{size}"
        if hub.hub_headers:
            headers["X-Repo-Commit"] = "c" * 40
            headers["ETag"] = f'"{hashlib.sha256(hub.content).hexdigest()}"'
            headers["X-HF-Warning"] = "unauthenticated; Sign in for faster downloads."
        self.send(206 if start else 200, headers)
        return hub.content[start:]

    def error(self, hub):
        if hub.failures.get(self.command):
            return hub.failures[self.command].pop(0), "Other"
        if hub.status:
            return hub.status, "Other"
        if hub.gated:
            return 401, "GatedRepo"
        allowed = hub.token is None or self.headers.get("Authorization") == f"Bearer {hub.token}"
        if not allowed or not self.path.startswith("/birds/tiny/"):
            return 401, "RepoNotFound"
        if "/resolve/main/" not in self.path:
            return 404, "RevisionNotFound"
        if not self.path.endswith("/weights/w.bin"):
            return 404, "EntryNotFound"
        return None

    def send(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.hub = Hub(tiny.source.path.read_bytes(), f"http://127.0.0.1:{server.server_port}")
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HF_ENDPOINT", server.hub.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server.hub
    server.shutdown()
    server.server_close()


@pytest.fixture
def publish(tiny, hub):
    """Writes card.toml for what the Hub now holds, and returns where its weights belong."""

    def write(**changes):
        fields = {"hub": "birds/tiny", "file": "weights/w.bin", "sha256": hashlib.sha256(hub.content).hexdigest()}
        source = Source(**fields | changes)
        save_card(tiny.model_copy(update={"source": source}), Path("card.toml"))
        return local_path(source)

    return write


def files_in_cache():
    return [file for file in Path("cache").absolute().rglob("*") if file.is_file() and file.name != ".lock"]


def refused_fetch():
    """The error of `zoo fetch`, which must come soon and leave nothing behind."""
    started = time.monotonic()
    line = refusal("fetch", "card.toml")
    assert time.monotonic() - started < 20  # the library's own retries of a look-up take 23 s
    assert files_in_cache() == []
    return line


def test_downloads_once_and_prints_nothing_of_the_library(hub, publish):
    path = publish()
    result = zoo("fetch", "card.toml")
    assert result.stdout == f"{path}\n"
    assert result.stderr == f"Downloading w.bin {len(hub.content):,}/{len(hub.content):,}\n"
    assert path.read_bytes() == hub.content
    assert files_in_cache() == [path]
    assert not Path("hf/hub").exists()
    hub.requests.clear()
    assert zoo("fetch", "card.toml").stdout == f"{path}\n"
    assert hub.requests == []


def test_requests_are_not_logged_once_paddle_is_imported(hub, publish):
    publish()
    code = "import paddle, zoo; zoo.fetch('card.toml')"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert hub.downloads == [None]
    assert hub.url not in result.stderr


def test_the_cache_of_release_0_1_needs_neither_a_request_nor_the_library(hub, publish):
    publish()
    old = Path("cache/weights/ca5ca819a7fa620a/w.bin").absolute()
    old.parent.mkdir(parents=True)
    old.write_bytes(hub.content)
    code = "import json, sys, zoo; print(json.dumps([str(zoo.fetch('card.toml')), 'huggingface_hub' in sys.modules]))"
    assert python(code) == [str(old), False]
    assert hub.requests == []


def test_a_cut_transfer_goes_on_and_reports_its_progress(hub, publish):
    hub.content = os.urandom(LIBRARY_CHUNK + 5000)
    hub.cut_after = LIBRARY_CHUNK + 1000
    path = publish()
    reports = python("""
        import json, zoo
        reports = []
        zoo.fetch("card.toml", progress=lambda *report: reports.append(report))
        print(json.dumps(reports))
    """)
    size = len(hub.content)
    assert reports == [["Downloading w.bin", LIBRARY_CHUNK, size], ["Downloading w.bin", size, size]]
    assert hub.downloads == [None, f"bytes={LIBRARY_CHUNK}-"]
    assert path.read_bytes() == hub.content


@pytest.mark.parametrize("cut_after", [5000, LIBRARY_CHUNK + 1000])
@pytest.mark.slow
def test_a_transfer_that_is_always_cut(hub, publish, cut_after):
    hub.content = bytes(2 * cut_after)
    hub.cut_after = cut_after
    hub.ranges = False
    publish()
    assert f"the download from {hub.url}/birds/tiny/resolve/main/weights/w.bin was cut" in refused_fetch()


@pytest.mark.slow
def test_passing_failures_of_the_look_up_and_of_the_file_are_tried_again(hub, publish):
    path = publish()
    hub.failures = {"HEAD": [429], "GET": [502]}
    zoo("fetch", "card.toml")
    assert path.read_bytes() == hub.content
    assert hub.failures == {"HEAD": [], "GET": []}


def test_no_network(publish, monkeypatch):
    publish()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("HF_ENDPOINT", endpoint)
        line = refused_fetch()
    assert f"cannot reach {endpoint}" in line
    assert "Connection refused" in line


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"hub": "birds/other"}, "there is no repository birds/other"),
        ({"revision": "v2"}, "birds/tiny has no revision v2"),
        ({"file": "other.bin"}, "birds/tiny has no file other.bin"),
        ({"hub": "not/a/name"}, "'not/a/name' is not a Hugging Face repository"),
        ({"sha256": "0" * 64}, "is not the published file: expected sha256"),
    ],
)
def test_a_card_that_is_wrong(publish, source, message):
    publish(**source)
    assert message in refused_fetch()


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("status", 503, "answered HTTP 503 Service Unavailable"),
        ("gated", True, "is in a gated repository"),
        ("hub_headers", False, "does not answer as a Hugging Face Hub does"),
    ],
)
def test_a_hub_that_refuses(hub, publish, setting, value, message):
    publish()
    setattr(hub, setting, value)
    assert message in refused_fetch()


def test_without_a_checksum_only_the_right_network_enters_the_cache(hub, publish):
    path = publish(sha256=None)
    whole = hub.content
    hub.content = whole[:-100]
    assert "error: the download from birds/tiny is cut short" in refused_fetch()
    hub.content = whole
    zoo("fetch", "card.toml")
    assert path.read_bytes() == whole


def test_a_damaged_cache_is_mended(hub, publish):
    path = publish()
    zoo("fetch", "card.toml")
    path.write_bytes(b"rot")
    zoo("fetch", "card.toml")
    assert path.read_bytes() == hub.content


def test_a_private_repository_takes_the_token(hub, publish, monkeypatch):
    path = publish()
    hub.token = "made-up"
    assert "it needs an HF_TOKEN" in refused_fetch()
    monkeypatch.setenv("HF_TOKEN", hub.token)
    zoo("fetch", "card.toml")
    assert path.read_bytes() == hub.content


def test_offline_only_the_cache_is_used(hub, publish, monkeypatch):
    path = publish()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "HF_HUB_OFFLINE forbids downloading it" in refused_fetch()
    path.write_bytes(hub.content)
    assert zoo("fetch", "card.toml").stdout == f"{path}\n"
    assert hub.requests == []


def test_processes_share_one_download(hub, publish):
    path = publish()
    hub.delay = 1
    processes = [subprocess.Popen([ZOO, "fetch", "card.toml"]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert hub.downloads == [None]
    assert path.read_bytes() == hub.content
