"""`zoo bench accept`: make the latest results the levels that later runs are held to."""

from dataclasses import dataclass
from pathlib import Path

from checkpoints.errors import ZooError
from zoo.bench import history
from zoo.bench.gates import Standing, all_standings
from zoo.bench.history.reading import read_history
from zoo.bench.history.records import read_accepted, write_accepted
from zoo.bench.judging import DEFAULT_THRESHOLD
from zoo.bench.latest import latest_standings
from zoo.bench.metrics import compile_selection


@dataclass(frozen=True)
class Acceptance:
    accepted: list[str]
    """Each benchmark and version whose latest result is now its level."""
    still_failing: list[str]
    """Those that broke or are past their limit, and were not accepted."""
    folder: Path


def bench_accept(
    folder: str | Path = history.DEFAULT_FOLDER, *, select: str | None = None, machine: str | None = None
) -> Acceptance:
    """Make each benchmark's latest result its level.

    One that broke or is past its limit cannot be accepted. If the last run lacked it, `select` can name it, and it
    then fails no report until it runs again.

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
    latest = latest_standings(all_standings(stored, DEFAULT_THRESHOLD), hardware)
    chosen = [each for each in latest if pattern.search(str(each.measurement.row))]
    if not chosen:
        raise ZooError(f"--select {select!r} matches no benchmark in {folder}")
    may_be_given_up = [each for each in chosen if select and each.measurement.run.commit != last_commit]
    broken = [each for each in chosen if _is_broken(each) and each not in may_be_given_up]
    accepted = [each for each in chosen if each not in broken]
    with history.locked(folder):
        write_accepted(
            folder, list(dict.fromkeys([*read_accepted(folder), *(each.measurement.id for each in accepted)]))
        )
    worth_naming = [each for each in accepted if each.measurement.state != "skipped" or each.is_red]
    return Acceptance(list(map(_title, worth_naming)), list(map(_title, broken)), folder)


def _is_broken(standing: Standing) -> bool:
    return standing.is_red and standing.ruling.verdict == "fail" and standing.reference is None


def _title(standing: Standing) -> str:
    measurement = standing.measurement
    return f"{measurement.metric.title(measurement.row)} on {measurement.stack}"
