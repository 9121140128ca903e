"""Package indexes. uv both reads them and installs from them, so what is listed here is what it would install."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.requirements import Requirement
from packaging.version import Version

from checkpoints.errors import ZooError
from zoo.runtime.processes import run_program

_NO_SOLUTION = "No solution found"


class UvError(ZooError):
    """uv failed. The message is its own, on one line."""


def run_uv(*arguments: str) -> str:
    """What uv prints on stdout."""
    from uv import find_uv_bin

    result = run_program([find_uv_bin(), "--quiet", "--color=never", *arguments])
    if result.returncode:
        raise UvError(" ".join(result.stderr.split())[:600])
    return result.stdout


def index_options(index: str | None) -> list[str]:
    """uv's options to look in `index` first, and in the usual one for any version that it lacks.

    `index` is a simple index (PEP 503 or 691) at an address or in a folder, or else a folder of wheels.
    """
    if not index:
        return []
    folder = _local_folder(index)
    if folder and not folder.is_dir():
        raise ZooError(f"the index {index} is neither a folder nor an address such as https://HOST/simple")
    if folder and any(folder.glob("*.whl")):
        return [f"--find-links={folder.as_uri()}"]
    # Left to itself, uv would see no release at all beside an index that holds only nightlies.
    return [f"--index={folder.as_uri() if folder else index}", "--index-strategy=unsafe-first-match"]


def _local_folder(index: str) -> Path | None:
    if index.startswith("file://"):
        return Path(url2pathname(urlsplit(index).path))
    return None if "://" in index else Path(index).absolute()


def newest_version(wanted: str, index: str | None, prereleases: bool) -> Version | None:
    """The newest version that meets the requirement `wanted` and has a wheel for this Python and this machine.

    A yanked version counts only where `wanted` pins it. Without `prereleases`, any release goes before a pre-release.
    """
    name = Requirement(wanted).name
    options = ["--no-deps", "--no-header", "--no-annotate", "--only-binary=:all:", f"--refresh-package={name}"]
    options += [f"--python={sys.executable}", *index_options(index)]
    if prereleases:
        options.append("--prerelease=allow")
    with tempfile.TemporaryDirectory(prefix="zoo-index-") as scratch:
        requirements = Path(scratch) / "requirements.in"
        requirements.write_text(wanted)
        try:
            answer = run_uv("pip", "compile", *options, str(requirements))
        except UvError as error:
            if _NO_SOLUTION in str(error):
                return None
            raise ZooError(f"cannot list the versions of {name}: {error}") from None
    pins = [line.partition("==")[2] for line in answer.splitlines() if "==" in line and not line.startswith("-")]
    return Version(pins[0].split()[0]) if pins else None


def versions_between(name: str, low: Version, high: Version, index: str | None, prereleases: bool) -> Iterator[Version]:
    """Every version of the distribution `name` above `low` and below `high`, in no set order.

    uv has no command that lists them, so it is asked for one more until there is none. It downloads no wheel.
    """
    # Not ">" and "<", which by PEP 440 would also leave out 3.3.0rc1 below 3.3.0.
    conditions = [f">={low.public}", f"<={high.public}", f"!={low.public}", f"!={high.public}"]
    while version := newest_version(name + ",".join(conditions), index, prereleases):
        conditions.append(f"!={version.public}")
        if prereleases or not version.is_prerelease:
            yield version
