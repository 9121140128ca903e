"""Running asv itself on a history, with no questions asked and nothing written to the home folder."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from checkpoints.atomic import write_text
from checkpoints.errors import ZooError
from zoo.bench.history import CODE
from zoo.reports.environment import environment
from zoo.runtime.workers import PACKAGES_ROOT

_A_BENCHMARK_FAILED = 2
# asv has no option for the machine's file.
_START = (
    "import asv.machine, asv.main; "
    "asv.machine.MachineCollection.get_machine_file_path = lambda: 'machine.json'; asv.main.main()"
)


@dataclass(frozen=True, kw_only=True)
class SuiteOptions:
    paddle: Sequence[str]
    dali: Sequence[str]
    index: str | None
    data: Path | None
    quick: bool
    select: str | None
    machine: str

    def matrix(self) -> dict[str, object]:
        """As asv.conf.json has it."""
        requirements = {"paddle": list(self.paddle)}
        if self.dali:
            requirements["dali"] = list(self.dali)
        if self.index:
            requirements["index"] = [self.index]
        variables = {"ZOO_BENCH_DATA": [str(self.data.absolute())]} if self.data else {}
        return {"req": requirements, "env_nobuild": variables}


def run_suite(folder: Path, options: SuiteOptions) -> bool:
    """Measure the history's newest commit. Returns whether every benchmark ran."""
    arguments = ["run", "--machine", options.machine, "--no-pull", "--no-interleave-rounds"]
    arguments += ["--record-samples", "--show-stderr"]
    if options.select:
        arguments += ["--bench", options.select]
    with tempfile.TemporaryDirectory(prefix="zoo-bench-") as scratch:
        workplace = Path(scratch)
        shutil.copytree(_suite_folder(), workplace / "benchmarks")
        write_text(workplace / "asv.conf.json", json.dumps(_config(folder) | {"matrix": options.matrix()}))
        write_text(workplace / "machine.json", json.dumps(_machines(options.machine)))
        code = _asv(arguments, workplace, {"ZOO_BENCH_PROFILE": "quick" if options.quick else "full"})
    if code not in (0, _A_BENCHMARK_FAILED):
        raise ZooError(f"asv stopped with code {code}; its log above says why")
    return code == 0


def publish_site(folder: Path) -> None:
    """Write asv's own site into the history's html folder."""
    if not (folder / CODE).exists():
        raise ZooError(f"{folder} is from a plain `asv run`, so `asv publish` makes its site")
    with tempfile.TemporaryDirectory(prefix="zoo-bench-") as scratch:
        write_text(Path(scratch, "asv.conf.json"), json.dumps(_config(folder)))
        if _asv(["publish", "--no-pull"], Path(scratch), {}):
            raise ZooError("asv publish failed; its log above says why")


def _suite_folder() -> Path:
    in_a_wheel = PACKAGES_ROOT / "zoo/_benchmarks"
    return in_a_wheel if in_a_wheel.is_dir() else PACKAGES_ROOT / "benchmarks"


def _config(folder: Path) -> dict[str, object]:
    folder = folder.absolute()
    return {
        "version": 1,
        "project": "paddle-zoo",
        "repo": str(folder / CODE),
        "branches": ["main"],
        "plugins": [".zoo.bench.asv_plugin"],
        "environment_type": "zoo",
        "launch_method": "spawn",
        "results_dir": str(folder / "results"),
        "html_dir": str(folder / "html"),
    }


def _machines(name: str) -> dict[str, object]:
    """What `asv machine` would have asked for."""
    hardware = environment()["hardware"]
    machine = {
        "machine": name,
        "os": hardware["system"],
        "arch": platform.machine(),
        "cpu": hardware["cpu"],
        "num_cpu": str(hardware["cores"]),
        "ram": hardware["memory"],
    }
    return {name: machine, "version": 1}


def _asv(arguments: list[str], workplace: Path, variables: Mapping[str, str]) -> int:
    """Its exit code. Its log goes to stderr."""
    command = [sys.executable, "-c", _START, *arguments]
    variables = {**os.environ, **variables}
    return subprocess.run(command, cwd=workplace, env=variables, stdin=subprocess.DEVNULL, stdout=2).returncode
