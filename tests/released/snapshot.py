"""`python -m tests.released.snapshot COMMIT` writes COMMIT.json from that commit's own code. It takes some minutes."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.released import describe
from tests.released.invocations import INVOCATIONS, Workspace
from tests.released.releases import RELEASES, Release, snapshot_file

LINE_LENGTH = 160


def take_snapshot(release, folder):
    described = subprocess.check_output([sys.executable, describe.__file__], cwd=folder, env=release.environment)
    release.write_tiny_card_and_photos(folder)
    workspace = Workspace(folder, release.environment)
    outputs = {}
    for name in INVOCATIONS:
        print(f"Running {name}", file=sys.stderr)
        outputs[name] = workspace.output(name)
    return json.loads(described) | {"outputs": outputs}


def compact(value, indent=""):
    """JSON in which a list, and an object that is short enough, takes one line."""
    line = json.dumps(value)
    if not isinstance(value, dict) or len(indent + line) <= LINE_LENGTH:
        return line
    inner = indent + "  "
    entries = [f"{inner}{json.dumps(key)}: {compact(item, inner)}" for key, item in value.items()]
    return "{\n" + ",\n".join(entries) + f"\n{indent}}}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", choices=RELEASES)
    commit = parser.parse_args().commit
    with tempfile.TemporaryDirectory() as code, tempfile.TemporaryDirectory() as work:
        snapshot = take_snapshot(Release.unpack(commit, Path(code)), Path(work))
    snapshot_file(commit).write_text(compact(snapshot) + "\n")


if __name__ == "__main__":
    main()
