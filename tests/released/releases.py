"""The released commits: their snapshots, and their code, taken from git and run with this interpreter."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.support import ROOT, python

RELEASES = ("291b5a7",)


def snapshot_file(commit):
    return Path(__file__).with_name(f"{commit}.json")


@cache
def read_snapshot(commit):
    return json.loads(snapshot_file(commit).read_text())


def is_in_history(commit):
    """False in a shallow clone, in a tarball, and where git is not installed."""
    try:
        result = subprocess.run(["git", "cat-file", "-e", f"{commit}^{{commit}}"], cwd=ROOT, capture_output=True)
    except FileNotFoundError:
        return False
    return result.returncode == 0


@dataclass(frozen=True)
class Release:
    commit: str
    root: Path

    @classmethod
    def unpack(cls, commit, folder):
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True).stdout
        folder.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        release = cls(commit, folder)
        release.check_that_its_own_code_runs()
        return release

    @property
    def environment(self):
        """In which Python and the `zoo` command import the release's packages."""
        return os.environ | {"PYTHONPATH": str(self.root)}

    def python(self, code, *arguments, folder):
        """Run `code` in `folder`, and return what it prints last as JSON."""
        return python(code, *arguments, cwd=folder, env=self.environment)

    def check_that_its_own_code_runs(self):
        code = (
            "import checkpoints, serving, zoo; print(checkpoints.__file__, serving.__file__, zoo.__file__, sep='\\n')"
        )
        # From a folder without packages, since `python -c` looks in the working folder first.
        files = subprocess.check_output(
            [sys.executable, "-c", code], cwd=self.root / "docs", env=self.environment, text=True
        )
        assert [Path(file).parent.parent for file in files.splitlines()] == [self.root] * 3

    def write_tiny_card_and_photos(self, folder):
        """Write tiny.toml, tiny.safetensors and photos/, as the fixtures `tiny` and `photos` of the release do."""
        code = """
            from pathlib import Path
            from tests.support import CLASSES, write_photo, write_tiny_card
            write_tiny_card(Path.cwd())
            for number in range(26):
                write_photo(Path("photos", CLASSES[number % len(CLASSES)], f"{number:02d}.jpg"), number)
            print("null")
        """
        self.python(code, folder=folder)
