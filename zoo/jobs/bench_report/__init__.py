"""`zoo bench report`: Paddle versions side by side, as ratios with intervals."""

from collections.abc import Iterator
from pathlib import Path

from checkpoints.errors import ZooError
from zoo.bench.asv_command import publish_site
from zoo.bench.history import DEFAULT_FOLDER, Measurement, read_history
from zoo.core.agreement import TOLERANCE
from zoo.core.verdicts import Judgement, check_fraction, combine
from zoo.jobs.bench_report.bottlenecks import bottlenecks
from zoo.jobs.bench_report.cells import LOGIT_ERROR, cell
from zoo.jobs.bench_report.files import write_files
from zoo.jobs.bench_report.result import BenchmarkResult, BenchReport, oldest_first

PROBLEMS_IN_REASON = 3


def bench_report(
    folder: str | Path = DEFAULT_FOLDER,
    *,
    baseline: str | None = None,
    machine: str | None = None,
    threshold: float = 0.1,
    site: bool = False,
) -> BenchReport:
    """Put each version's latest results side by side, as report.html, report.md, report.csv and ratios.png.

    Args:
        folder: A history from `bench_run`, or the .asv folder of a plain `asv run`. The files are written into it.
        baseline: The version that ratios are against. By default the oldest.
        machine: Whose results to report. By default those of the machine that ran last.
        threshold: The loss against a version's previous run that fails, as a fraction.
        site: Also write asv's own site, into the history's html folder.

    Returns:
        A cell for each benchmark and version. The verdict is "fail" if a benchmark broke, a known answer is off or
        a version has regressed, and else "measured".

    Raises:
        ZooError: The folder holds no readable results, or none of that baseline or machine.
    """
    check_fraction("--threshold", threshold)
    folder = Path(folder)
    history = read_history(folder, machine)
    versions = oldest_first(measurement.stack for measurement in history)
    baseline = baseline or versions[0]
    if baseline not in versions:
        raise ZooError(f"there are no results for {baseline}, only for {'; '.join(versions)}")

    series = _series(history)
    latest = sorted((runs[-1] for runs in series), key=lambda measurement: (measurement.case, measurement.time))
    references = {measurement.case: measurement for measurement in latest if measurement.stack == baseline}
    cells = [cell(each, None if each.stack == baseline else references.get(each.case)) for each in latest]
    problems = [*_failures(cells), *_regressions(series, threshold)]
    judgements = [Judgement("measured", f"ratios are against Paddle {baseline}, and above 1 is better")]
    judgements += [Judgement("fail", problem) for problem in problems]
    judgement = combine(judgements, most_reasons=PROBLEMS_IN_REASON)
    report = BenchReport(
        verdict=judgement.verdict,
        reason=judgement.reason,
        hardware=history[-1].hardware,
        baseline=baseline,
        cells=cells,
        bottlenecks=[line for version in versions for line in bottlenecks(version, latest)],
        problems=problems,
        folder=folder,
    )
    write_files(report)
    if site:
        publish_site(folder)
    return report


def _series(history: list[Measurement]) -> list[list[Measurement]]:
    """The runs of each case on each version, oldest first."""
    series: dict[object, list[Measurement]] = {}
    for measurement in sorted(history, key=lambda measurement: (measurement.case, measurement.stack)):
        series.setdefault((measurement.case, measurement.stack), []).append(measurement)
    return list(series.values())


def _failures(cells: list[BenchmarkResult]) -> Iterator[str]:
    for each in cells:
        if each.state == "failed":
            yield f"{each.name} failed on {each.paddle}"
    for each in cells:
        if each.unit == LOGIT_ERROR and each.value is not None and each.value > TOLERANCE:
            yield f"the known answer is off by {each.value:.2g} on {each.paddle}"


def _regressions(series: list[list[Measurement]], threshold: float) -> Iterator[str]:
    """Each last run against the one before: a time by the top of its interval, and memory by its plain ratio."""
    for runs in series:
        measured = [measurement for measurement in runs if measurement.state == "measured"]
        if len(measured) < 2:
            continue
        previous, last = measured[-2:]
        change = cell(last, previous)
        at_best = change.ratio if last.unit == "bytes" else change.high
        if at_best is not None and at_best < 1 - threshold:
            yield f"{change.name} on {change.paddle} fell to {change.ratio:.2f}x of its previous run"
