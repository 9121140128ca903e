"""What `zoo tune` returns, and its plot."""

from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from zoo.core.ratios import Ratio
from zoo.core.verdicts import Verdict
from zoo.data.reading import Reading
from zoo.deployment.candidates import Candidate
from zoo.reports.plots import embedded


@dataclass(frozen=True)
class Attempt:
    """One candidate's trial. One that did not run has no figures."""

    candidate: Candidate
    samples_per_second: float | None = None
    """At full load. Under a limit on p99, the highest rate of Poisson arrivals that kept it, or the lowest tried."""
    p50_ms: float | None = None
    p99_ms: float | None = None
    """Only where the trial had enough requests for it, as one that kept a limit always has."""
    rejected: str | None = None
    """Why it cannot win."""


@dataclass(frozen=True)
class Tuning:
    verdict: Verdict
    reason: str
    winner: Candidate | None
    gain: Ratio | None
    """The best candidate against the default, measured afresh, in turns: the best of many trials flatters.

    It is of their rates at full load, and is given also where the default stays.
    """
    attempts: list[Attempt]
    notes: list[str]
    repository: Path
    folder: Path
    reading: Reading | None = None
    """How the data was read."""
    p99_limit_ms: float | None = None
    p99_gain: Ratio | None = None
    """Under that limit, what decides: the default's p99 over the best candidate's, at the rate that it held."""

    def rows(self) -> list[list[str]]:
        """The attempts as a table of text, under its headings."""
        rate = "samples/s" if self.p99_limit_ms is None else f"samples/s within a p99 of {self.p99_limit_ms:g} ms"
        rows = [["candidate", rate, "p50 ms", "p99 ms", ""]]
        for attempt in self.attempts:
            figures = (attempt.samples_per_second, attempt.p50_ms, attempt.p99_ms)
            texts = ["-" if figure is None else f"{figure:.1f}" for figure in figures]
            outcome = "winner" if attempt.candidate == self.winner else attempt.rejected
            rows.append([str(attempt.candidate), *texts, outcome or ""])
        return rows


def plot_attempts(tuning: Tuning, p99_limit_ms: float | None) -> str:
    """Throughput against latency: a colour for each precision, a cross for a rejection, a ring for the winner."""
    figure = Figure((8, 4.5), layout="constrained")
    percentile = "median" if p99_limit_ms is None else "p99"
    axes = figure.add_subplot(xlabel=f"{percentile} latency (ms)", ylabel="samples per second")
    series: dict[tuple[str, str], list[tuple[float, float]]] = {}
    for attempt in tuning.attempts:
        latency = attempt.p50_ms if p99_limit_ms is None else attempt.p99_ms
        if latency is None or attempt.samples_per_second is None:
            continue
        point = (latency, attempt.samples_per_second)
        precision = attempt.candidate.arithmetic
        label_and_marker = (f"{precision}, rejected", "x") if attempt.rejected else (precision, "o")
        series.setdefault(label_and_marker, []).append(point)
        if attempt.candidate == tuning.winner:
            axes.plot(*point, "ko", markersize=14, fillstyle="none", label="winner")
    for (label, marker), points in series.items():
        latencies, rates = zip(*points, strict=True)
        axes.plot(latencies, rates, marker, label=label)
    if p99_limit_ms is not None:
        axes.axvline(p99_limit_ms, color="0.5", linestyle="--", label="p99 limit")
    axes.update_datalim([(0, 0)])
    axes.margins(0.08)  # room for the ring
    axes.set(xlim=(0, None), ylim=(0, None))
    if series:
        figure.legend(frameon=False, loc="outside right upper")
    return embedded(figure)
