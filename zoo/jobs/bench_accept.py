"""`zoo bench accept`: make the latest results the levels that later runs are held to."""

from dataclasses import dataclass
from pathlib import Path

from checkpoints.errors import ZooError
from zoo.bench import history
from zoo.bench.gates import Standing, all_standings, latest_standings
from zoo.bench.history.reading import read_history
from zoo.bench.history.records import read_accepted, write_accepted
from zoo.bench.metrics import compile_selection


@dataclass(frozen=True)
class Acceptance:
    accepted: list[str]
    """Each benchmark and version whose latest result is now its level."""
    still_failing: list[str]
    """Those that broke in the last run, or are past their limit. That cannot be accepted."""
    folder: Path


def bench_accept(
    folder: str | Path = history.DEFAULT_FOLDER, *, select: str | None = None, machine: str | None = None
) -> Acceptance:
    """Make each benchmark's latest result its level.

    One that broke in an earlier run, and has not run since, no longer fails the report.

    Args:
        folder: A history from `bench_run`, or the .asv folder of a plain `asv run`.
        select: Only the benchmarks that match this regular expression.
        machine: Whose results to accept. By default those of the hardware that ran last.

    Returns:
        What was accepted, and what could not be.

    Raises:
        ZooError: The folder holds no readable results, none is selected, or a run is writing to it.
    """
    folder = Path(folder)
    pattern = compile_selection(select)
    stored = read_history(folder)
    hardware = stored.hardware_of(machine)
    last_commit = [each.run.commit for each in stored.measurements if each.run.hardware == hardware][-1]
    latest = latest_standings(all_standings(stored, threshold=1), hardware)
    chosen = [each for each in latest if pattern.search(str(each.measurement.row))]
    if not chosen:
        raise ZooError(f"--select {select!r} matches no benchmark in {folder}")
    broken = [each for each in chosen if _is_broken(each) and each.measurement.run.commit == last_commit]
    accepted = [each for each in chosen if each not in broken]
    with history.locked(folder):
        write_accepted(
            folder, list(dict.fromkeys([*read_accepted(folder), *(each.measurement.id for each in accepted)]))
        )
    levels = [each for each in accepted if each.measurement.state != "skipped"]
    return Acceptance(list(map(_title, levels)), list(map(_title, broken)), folder)


def _is_broken(standing: Standing) -> bool:
    """With a threshold of 1, nothing else fails."""
    return standing.ruling.verdict == "fail"


def _title(standing: Standing) -> str:
    measurement = standing.measurement
    return f"{measurement.metric.title(measurement.row)} on {measurement.stack}"
