"""A benchmark history: the folder of asv's result files, with the code that each run measured."""

import json
import math
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from itertools import product
from pathlib import Path
from typing import Any, Literal

from checkpoints.atomic import write_text
from checkpoints.errors import ZooError
from zoo.runtime.workers import PACKAGES, PACKAGES_ROOT

DEFAULT_FOLDER = Path("runs/bench")
BENCH_FORMAT = 1
MARKER = "bench.json"
CODE = "code.git"

RunState = Literal["measured", "skipped", "failed"]


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """One benchmark with one set of parameters, in one environment and one run."""

    benchmark: str
    """As asv identifies it: module.Group.kind_subject."""
    group: str
    kind: str
    """asv's prefix for what is measured: time, peakmem or track."""
    subject: str
    parameters: dict[str, str]
    stack: str
    """The Paddle that it ran on, with the DALI and the data if the run named them."""
    machine: str
    hardware: str
    time: float
    unit: str
    state: RunState
    value: float
    """NaN unless measured. Smaller is better."""
    samples: list[float]

    @property
    def case(self) -> tuple[str, tuple[tuple[str, str], ...]]:
        """What is the same in every environment and run."""
        return self.benchmark, tuple(self.parameters.items())


def check_folder(folder: Path) -> None:
    """Refuse a folder for a history if it holds something else."""
    if folder.exists() and any(folder.iterdir()) and not (folder / MARKER).exists():
        raise ZooError(f"{folder} holds other files: name a new folder, or one that `zoo bench run` made")


def start_run(folder: Path) -> None:
    """Commit the running code to the history's own repository: a wheel has none, and asv files results by commit."""
    write_text(folder / MARKER, json.dumps({"format_version": BENCH_FORMAT}) + "\n")
    repository = folder / CODE
    work_tree = f"--work-tree={PACKAGES_ROOT}"
    author = ["-c", "user.name=zoo bench", "-c", "user.email=zoo@localhost"]
    message = f"paddle-zoo {metadata.version('paddle-zoo')}"
    _git(repository, "init", "--bare", "--template=", "--initial-branch=main")
    _git(repository, "read-tree", "--empty")
    _git(repository, work_tree, "add", "--force", "--", *PACKAGES, ":!*.pyc")
    _git(repository, work_tree, *author, "commit", "--allow-empty", "-m", message)


def _git(repository: Path, *arguments: str) -> None:
    """Free of the user's own git settings."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    variables |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_DIR": str(repository)}
    result = subprocess.run(["git", *arguments], cwd=PACKAGES_ROOT, env=variables, capture_output=True, text=True)
    if result.returncode:
        raise ZooError(f"git failed in {repository}: {result.stderr.strip()[:300]}")


def read_history(folder: Path, machine: str | None = None) -> list[Measurement]:
    """Oldest first. One machine's, by default the last to run: ratios across machines mean nothing."""
    measurements = sorted(_read_all(folder), key=lambda measurement: measurement.time)
    if not measurements:
        raise ZooError(f"{folder} holds no results for the present benchmarks")
    machines = sorted({measurement.machine for measurement in measurements})
    if machine is not None and machine not in machines:
        raise ZooError(f"{folder} has no results from {machine}, only from {', '.join(machines)}")
    machine = machine or measurements[-1].machine
    return [measurement for measurement in measurements if measurement.machine == machine]


def _read_all(folder: Path) -> list[Measurement]:
    suite_file = folder / "results" / "benchmarks.json"
    if not suite_file.is_file():
        raise ZooError(
            f"{folder} holds no benchmark results: `zoo bench run` makes them, and `asv run` puts its own in .asv"
        )
    measurements: list[Measurement] = []
    file = folder / MARKER  # whichever is being read, for the error
    try:
        if file.exists() and json.loads(file.read_bytes())["format_version"] > BENCH_FORMAT:
            raise ZooError(f"{folder} is from a newer release: this one reads up to format {BENCH_FORMAT}")
        file = suite_file
        suite = json.loads(file.read_bytes())
        for file in sorted(suite_file.parent.glob("*/*-*.json")):
            measurements += _measurements(json.loads(file.read_bytes()), suite)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ZooError(f"{file} is not a result file of asv: {error!r}"[:400]) from None
    return measurements


def _measurements(run: dict[str, Any], suite: dict[str, Any]) -> Iterator[Measurement]:
    """Those of one result file. A benchmark that has since gone, or changed its version, is left out."""
    host = run["params"]
    stack = _stack_name(run)
    for name, values in run["results"].items():
        columns = dict(zip(run["result_columns"], values, strict=False))
        if name not in suite or columns.get("version") != suite[name]["version"]:
            continue
        group, _, method = name.partition(".")[2].partition(".")
        kind, _, subject = method.partition("_")
        samples = dict(enumerate(columns.get("samples") or []))
        for place, reprs in enumerate(product(*columns["params"])):
            value = columns["result"][place] if columns["result"] else None
            yield Measurement(
                benchmark=name,
                group=group,
                kind=kind,
                subject=subject,
                parameters={key: text.strip("'") for key, text in zip(suite[name]["param_names"], reprs, strict=True)},
                stack=stack,
                machine=host["machine"],
                hardware=f"{host.get('cpu')}, {host.get('num_cpu')} cores",
                time=float(columns.get("started_at") or run["date"]),
                unit=suite[name].get("unit", "unit"),
                state=_state(value),
                value=math.nan if value is None else float(value),
                samples=samples.get(place) or [],
            )


def _stack_name(run: dict[str, Any]) -> str:
    requirements = run["requirements"]
    parts = [Path(requirements.get("paddle", "current")).name]
    if "dali" in requirements:
        parts.append(f"DALI {requirements['dali']}")
    if "ZOO_BENCH_DATA" in run["env_vars"]:
        parts.append(f"on {Path(run['env_vars']['ZOO_BENCH_DATA']).name}")
    return ", ".join(parts)


def _state(value: float | None) -> RunState:
    """asv files a failure as null, and a skip as NaN."""
    if value is None:
        return "failed"
    return "skipped" if math.isnan(value) else "measured"
