"""`zoo bench run`: the asv suite on the code that is installed, into a folder that keeps the history."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from checkpoints.atomic import write_text
from checkpoints.errors import ZooError
from checkpoints.progress import Progress, silent
from zoo.reports.environment import environment
from zoo.reports.folder import choose_folder
from zoo.runtime.environments import Stack, requirement
from zoo.runtime.workers import PACKAGES

MATRIX = ("2.6.2", "3.0", "3.1", "3.2", "3.3")
DEFAULT_FOLDER = Path("runs/bench")
BENCH_FORMAT, MARKER = 1, "bench.json"
_ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class BenchRun:
    verdict: str
    """"measured", or "fail" if a benchmark broke."""
    folder: Path


def bench_run(
    paddle: Sequence[str] = MATRIX,
    *,
    dali: Sequence[str] = (),
    index: str | None = None,
    quick: bool = False,
    select: str | None = None,
    data: str | Path | None = None,
    machine: str | None = None,
    out: str | Path = DEFAULT_FOLDER,
    progress: Progress = silent,
) -> BenchRun:
    """Run each Paddle with each DALI. `select` is a pattern of benchmark names. asv's own log goes to stderr."""
    folder = choose_folder(out, "bench").absolute()
    if shutil.which("git") is None:
        raise ZooError("asv files its results by commit, so it needs git, which is not installed")
    if data is not None and not Path(data).exists():
        raise ZooError(f"the data folder {data} does not exist")
    if folder.exists() and any(folder.iterdir()) and not (folder / MARKER).exists():
        raise ZooError(f"{folder} holds other files: name a new folder, or one that `zoo bench run` made")
    try:
        re.compile(select or "")
    except re.error as error:
        raise ZooError(f"--select {select!r} is not a valid pattern: {error}") from None
    paddle = [requirement(name, "paddlepaddle") if name.endswith(".whl") else name for name in paddle]
    for stack in [Stack(version, other, index) for version in paddle for other in dali or [None]]:  # type: ignore[list-item]
        stack.python(progress)
    write_text(folder / MARKER, json.dumps({"format_version": BENCH_FORMAT}) + "\n")
    suite = _ROOT / "zoo/_benchmarks" if (_ROOT / "zoo/_benchmarks").is_dir() else _ROOT / "benchmarks"
    _snapshot(folder / "code.git")
    with tempfile.TemporaryDirectory(prefix="zoo-bench-") as scratch:
        shutil.copytree(suite, Path(scratch, "benchmarks"))
        matrix = {"paddle": list(paddle), "dali": list(dali), "index": [index] if index else []}
        variables = {"ZOO_BENCH_DATA": [str(Path(data).absolute())]} if data else {}
        settings = {"matrix": {"req": {key: found for key, found in matrix.items() if found}, "env_nobuild": variables}}
        chosen = ["--bench", select] if select else []
        name = re.sub(r"[^\w.-]", "_", machine or platform.node() or "machine")
        options = ["--machine", name, "--no-pull", "--record-samples", "--show-stderr", "--no-interleave-rounds"]
        code = asv(folder, Path(scratch), ["run", *options, *chosen], settings, name, "quick" if quick else "full")
    if code not in (0, 2):
        raise ZooError(f"asv stopped with code {code}; its log above says why")
    return BenchRun("fail" if code else "measured", Path(out))


def asv(
    folder: Path,
    scratch: Path,
    arguments: list[str],
    settings: Mapping[str, object],
    machine: str = "",
    profile: str = "",
) -> int:
    """Run asv on a results folder, with its configuration and its description of the machine in `scratch`."""
    config = {
        "version": 1,
        "project": "paddle-zoo",
        "repo": str(folder / "code.git"),
        "branches": ["main"],
        "plugins": [".zoo.benchmarking.asv_plugin"],
        "environment_type": "zoo",
        "launch_method": "spawn",
        **{f"{name}_dir": str(folder / name) for name in ("results", "html")},
    }
    write_text(scratch / "asv.conf.json", json.dumps({**config, **settings}))
    hardware = environment()["hardware"]
    described = {"machine": machine, "os": hardware["system"], "arch": platform.machine(), "cpu": hardware["cpu"]}
    described |= {"num_cpu": str(hardware["cores"]), "ram": hardware["memory"]}
    write_text(scratch / "machine.json", json.dumps({machine: described, "version": 1}))
    # asv has no option for the machine's file, and would ask questions and write to the home folder.
    start = (
        "import asv.machine, asv.main; "
        "asv.machine.MachineCollection.get_machine_file_path = lambda: 'machine.json'; asv.main.main()"
    )
    variables = os.environ | {"ZOO_BENCH_PROFILE": profile}
    return subprocess.run(
        [sys.executable, "-c", start, *arguments], cwd=scratch, env=variables, stdin=subprocess.DEVNULL, stdout=2
    ).returncode


def _snapshot(repository: Path) -> None:
    """Commit the running code to a private repository: a wheel has no history, and each run is a point in time."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    variables |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_DIR": str(repository)}
    author = ["-c", "user.name=zoo bench", "-c", "user.email=zoo@localhost"]
    commands = [
        ["init", "--bare", "--template=", "--initial-branch=main"],
        ["read-tree", "--empty"],
        [f"--work-tree={_ROOT}", "add", "--force", "--", *PACKAGES, ":!*.pyc"],
        [
            f"--work-tree={_ROOT}",
            *author,
            "commit",
            "--allow-empty",
            "-m",
            f"paddle-zoo {metadata.version('paddle-zoo')}",
        ],
    ]
    for command in commands:
        result = subprocess.run(["git", *command], cwd=_ROOT, env=variables, capture_output=True, text=True)
        if result.returncode:
            raise ZooError(f"git failed in {repository}: {result.stderr.strip()[:300]}")
