"""`zoo bench run`: the asv suite on the code that is installed, into a folder that keeps the history."""

import platform
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from checkpoints.errors import ZooError
from checkpoints.progress import Progress, silent
from zoo.bench import history
from zoo.bench.asv_command import SuiteOptions, run_suite
from zoo.core.verdicts import Verdict
from zoo.reports.folder import choose_folder
from zoo.runtime.environments import Stack, requirement

MATRIX = ("2.6.2", "3.0", "3.1", "3.2", "3.3")


@dataclass(frozen=True)
class BenchRun:
    verdict: Verdict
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
    out: str | Path = history.DEFAULT_FOLDER,
    progress: Progress = silent,
) -> BenchRun:
    """Run the asv suite on each Paddle with each DALI, and add the results to a history.

    asv's own log goes to stderr. `bench_report` reads the history.

    Args:
        paddle: Each a version, a requirement, a wheel, or "current": this environment.
        dali: Each a version, a requirement or a wheel. By default the DALI that is installed here.
        index: A package index to look in before the usual one.
        quick: Fewer and smaller cases.
        select: Only the benchmarks that match this regular expression.
        data: Your own images or clips. By default generated ones.
        machine: The name that the results are filed under. By default the host's.
        out: The folder that keeps the history.
        progress: Hears of each environment that is installed.

    Returns:
        The history's folder, and the verdict "measured", or "fail" if a benchmark broke.

    Raises:
        ZooError: A version cannot be installed, `out` holds other files, git is missing, or asv itself stops.
    """
    folder = choose_folder(out, "bench").absolute()
    options = SuiteOptions(
        # asv runs in another folder, so a wheel needs its whole path.
        paddle=[requirement(name, "paddlepaddle") if name.endswith(".whl") else name for name in paddle],
        dali=dali,
        index=index,
        data=Path(data) if data else None,
        quick=quick,
        select=select,
        machine=re.sub(r"[^\w.-]", "_", machine or platform.node() or "machine"),
    )
    _check(options)
    history.check_folder(folder)
    for stack in _stacks(options):
        stack.python(progress)
    history.start_run(folder)
    all_ran = run_suite(folder, options)
    return BenchRun("measured" if all_ran else "fail", Path(out))


def _check(options: SuiteOptions) -> None:
    if shutil.which("git") is None:
        raise ZooError("asv files its results by commit, so it needs git, which is not installed")
    if options.data is not None and not options.data.exists():
        raise ZooError(f"the data folder {options.data} does not exist")
    try:
        re.compile(options.select or "")
    except re.error as error:
        raise ZooError(f"--select {options.select!r} is not a valid pattern: {error}") from None


def _stacks(options: SuiteOptions) -> list[Stack]:
    dali_versions: Sequence[str | None] = options.dali or [None]
    return [Stack(paddle, dali, options.index) for paddle in options.paddle for dali in dali_versions]
