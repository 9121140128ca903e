"""The history's own git repository. An installed package has none, and asv files its results by commit."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

from checkpoints.errors import ZooError
from zoo.bench.history import CODE
from zoo.runtime.processes import run_program

_EXACT_BYTES = "* -text -filter -ident -working-tree-encoding\n"


def commit_tree(folder: Path, tree: Path) -> tuple[str, str]:
    """Make the files under `tree` the history's newest commit. Returns the commit's hash, and the tree's."""
    repository = folder / CODE
    author = ["-c", "user.name=zoo bench", "-c", "user.email=zoo@localhost"]
    message = f"paddle-zoo {metadata.version('paddle-zoo')}"
    _open(repository)
    with tempfile.TemporaryDirectory(prefix="zoo-index-") as scratch:
        index = Path(scratch, "index")
        _git(repository, "add", "--force", "--all", tree=tree, index=index)
        _git(repository, *author, "commit", "--allow-empty", "-m", message, tree=tree, index=index)
    commit, tree_hash = _git(repository, "rev-parse", "HEAD", "HEAD^{tree}").split()
    return commit, tree_hash


def check_out(folder: Path, commit: str, tree: Path) -> None:
    """Write a commit's files under `tree`."""
    if not _is_hash(commit):
        raise ZooError(f"{commit!r} is not a commit of {folder / CODE}")
    tree.mkdir(parents=True)
    with tempfile.TemporaryDirectory(prefix="zoo-index-") as scratch:
        _git(folder / CODE, "read-tree", "--reset", "-u", commit, tree=tree, index=Path(scratch, "index"))


def commits_in_order(folder: Path, commits: Collection[str]) -> list[str]:
    """Those that git knows, parents first. It is asked in the history's repository, or else in the one around it.

    The time of a result does not give this order, since `asv run A..B` measures the newest commit first.
    """
    hashes = sorted(filter(_is_hash, commits))
    if len(hashes) < 2 or shutil.which("git") is None:
        return hashes
    own_repository = [f"--git-dir={(folder / CODE).absolute()}"] if (folder / CODE).is_dir() else []
    command = ["git", *own_repository, "rev-list", "--date-order", "--reverse", "--ignore-missing", *hashes]
    return [commit for commit in run_program(command, folder, _plain_environment()).stdout.split() if commit in commits]


def _is_hash(text: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{40,64}", text) is not None


def _open(repository: Path) -> None:
    """Make it, or restore the empty folders that it loses when it is itself kept in git."""
    _git(repository, "init", "--bare", "--template=", "--initial-branch=main")
    (repository / "info").mkdir(exist_ok=True)
    (repository / "info/attributes").write_text(_EXACT_BYTES)


def _git(repository: Path, *arguments: str, tree: Path | None = None, index: Path | None = None) -> str:
    variables = _plain_environment() | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_DIR": str(repository.absolute())}
    if tree and index:
        variables |= {"GIT_WORK_TREE": str(tree), "GIT_INDEX_FILE": str(index)}
    # Packing in the background would outlive the run, and leave no loose file for the branch.
    result = run_program(["git", "-c", "gc.auto=0", "-c", "maintenance.auto=false", *arguments], tree, variables)
    if result.returncode:
        raise ZooError(f"git failed in {repository}: {result.stderr.strip()[:300]}")
    return result.stdout


def _plain_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
