"""`zoo bench report`: what changed, each benchmark's trend, and the versions side by side."""

from pathlib import Path

from checkpoints.errors import ZooError
from zoo.bench.gates import Standing, all_standings
from zoo.bench.history import DEFAULT_FOLDER
from zoo.bench.history.measurements import Measurement
from zoo.bench.history.reading import read_history
from zoo.bench.history.site import check_publishable, publish_site
from zoo.bench.judging import DEFAULT_THRESHOLD
from zoo.bench.latest import latest_standings
from zoo.core.verdicts import Judgement, check_fraction, combine
from zoo.jobs.bench_report.bottlenecks import bottlenecks
from zoo.jobs.bench_report.cells import cell, gate_result, names_of
from zoo.jobs.bench_report.files import FILES, write_files
from zoo.jobs.bench_report.result import BenchReport
from zoo.jobs.bench_report.sentences import other_changes, problem
from zoo.jobs.bench_report.trends import shown_runs, trends_of
from zoo.reports.folder import owning

PROBLEMS_IN_REASON = 3


def bench_report(
    folder: str | Path = DEFAULT_FOLDER,
    *,
    baseline: str | None = None,
    machine: str | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    site: bool = False,
) -> BenchReport:
    """Judge a history, and write report.html, report.md, report.csv and ratios.png into it.

    Args:
        folder: A history from `bench_run`, or the .asv folder of a plain `asv run`.
        baseline: The version that the table's ratios are against. By default the oldest.
        machine: Report the hardware that last ran under this name. By default the hardware that ran last.
        threshold: The loss against a benchmark's level that fails, as a fraction.
        site: Also write asv's own site, into the history's html folder.

    Returns:
        A cell and a gate for each benchmark and version. The verdict is "fail" if a benchmark broke, a value is past
        its limit or a result has regressed, "inconclusive" if one may have, and else "measured".

    Raises:
        ZooError: The folder holds no readable results, or none of that baseline or machine, or the report would
            replace a file of yours.
    """
    check_fraction("--threshold", threshold)
    folder = Path(folder)
    history = read_history(folder)
    if site:
        check_publishable(folder)
    hardware = history.hardware_of(machine)
    standings = [each for each in all_standings(history, threshold) if each.measurement.run.hardware == hardware]
    latest = latest_standings(standings, hardware)
    measurements = [each.measurement for each in latest]
    names = names_of(each.measurement for each in standings) | names_of(measurements)
    versions = _versions(standings)
    baseline = baseline or next(iter(versions))
    if baseline not in versions:
        raise ZooError(f"there are no results for {baseline}, only for {'; '.join(versions)}")

    at_baseline = {each.row: each for each in measurements if each.stack == baseline}
    red = sorted((each for each in latest if each.is_red), key=lambda each: each.ruling.verdict != "fail")
    last_run = [each for each in latest if each.measurement.run.commit == standings[-1].measurement.run.commit]
    problems = [Judgement(each.ruling.verdict, problem(names[each.measurement.row], each, last_run)) for each in red]
    judgement = combine([_all_is_well(latest, versions, baseline), *problems], most_reasons=PROBLEMS_IN_REASON)
    report = BenchReport(
        verdict=judgement.verdict,
        reason=judgement.reason,
        hardware=str(hardware),
        baseline=baseline,
        cells=[cell(names[each.row], each, at_baseline.get(each.row)) for each in measurements],
        bottlenecks=_bottlenecks(last_run, measurements),
        problems=[each.reason for each in problems],
        folder=folder,
        gates=[gate_result(names[each.measurement.row], each) for each in latest],
        changes=list(other_changes(latest, last_run, names, history.restarted, threshold)),
        versions=versions,
    )
    with owning(folder, "bench", writes=FILES) as run_folder:
        write_files(run_folder, report, problems, trends_of(standings, names, threshold), shown_runs(standings))
        if site:
            publish_site(folder)
    return report


def _versions(standings: list[Standing]) -> dict[str, str]:
    last_runs = {each.measurement.stack: each.measurement.run for each in standings}
    return {run.column.name: run.software() for run in sorted(last_runs.values(), key=lambda run: run.age)}


def _all_is_well(latest: list[Standing], versions: dict[str, str], baseline: str) -> Judgement:
    is_held = any(each.reference for each in latest)
    reason = "no benchmark has regressed" if is_held else "there are no earlier results to hold these to"
    if len(versions) > 1:
        reason += f"; ratios are against Paddle {baseline}, and above 1 is better"
    return Judgement("measured", reason)


def _bottlenecks(last_run: list[Standing], latest: list[Measurement]) -> list[str]:
    versions = dict.fromkeys(each.measurement.stack for each in sorted(last_run, key=lambda s: s.measurement.run.age))
    return [line for version in versions for line in bottlenecks(version, latest)]
