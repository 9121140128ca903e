"""Package indexes on disk, of tiny wheels that stand in for Paddle's."""

import sysconfig
import textwrap
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

_BECOME_PADDLE = """
import sys

sys.path.insert(0, {packages!r})
del sys.modules["paddle"]
import paddle

paddle.__version__ = {version!r}
"""


def write_wheel(folder, version, name="paddlepaddle", tag="py3-none-any", needs=None, fault=""):
    """Its `paddle` is this environment's real one under another version, after the code `fault` has run."""
    stem = f"{name.replace('-', '_')}-{version}"
    requirement = f"Requires-Dist: {needs}\n" if needs else ""
    module = _BECOME_PADDLE.format(packages=sysconfig.get_path("purelib"), version=version)
    files = {
        "paddle/__init__.py": module + textwrap.dedent(fault),
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirement}",
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{stem}.dist-info/RECORD": "",
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{stem}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in files.items():
            wheel.writestr(member, text)
    return path


def write_page(folder, yanked=()):
    """The PEP 503 page of the wheels in one distribution's folder."""
    links = []
    for wheel in sorted(folder.glob("*.whl")):
        mark = " data-yanked" if wheel.name.split("-")[1] in yanked else ""
        links.append(f'<a href="{wheel.name}"{mark}>{wheel.name}</a>')
    (folder / "index.html").write_text("\n".join(links))


@contextmanager
def served(folder):
    """Yields the folder's address on loopback."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
