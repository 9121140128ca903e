"""What `zoo bench report` returns."""

from dataclasses import dataclass, field
from pathlib import Path

from zoo.bench.changes import Evidence
from zoo.bench.history.measurements import RunState
from zoo.core.verdicts import Verdict

MOST_COLUMNS = 8
"""Of a table. A history of nightlies has one for each night."""


@dataclass(frozen=True)
class BenchmarkResult:
    """One benchmark on one version, as a reader sees it."""

    name: str
    paddle: str
    state: RunState
    value: float | None
    unit: str
    ratio: float | None = None
    """Against the baseline version. Above 1 is better, whatever the unit."""
    low: float | None = None
    high: float | None = None

    def text(self) -> str:
        if self.value is None:
            return self.state
        text = figure(self.value)
        if self.ratio is not None:
            text += f" · {self.ratio:.2f}x"
        if self.low is not None:
            text += f" [{self.low:.2f}, {self.high:.2f}]"
        return text


@dataclass(frozen=True, kw_only=True)
class GateResult:
    """One benchmark on one version, against what it is held to."""

    name: str
    paddle: str
    verdict: Verdict
    """"pass" also for a result that was accepted."""
    held_to: str | None
    """Such as "its level of 2026-03-02" or "Paddle 3.2". None if there is nothing, or only a limit."""
    ratio: float | None
    """Above 1 is better, whatever the unit."""
    low: float | None
    high: float | None
    evidence: Evidence | None

    def text(self) -> str:
        if self.ratio is None:
            return "it has no ratio to a level"
        interval = "" if self.low is None else f" [{self.low:.2f}, {self.high:.2f}]"
        return f"{self.ratio:.2f}x{interval} of {self.held_to}"


@dataclass(frozen=True)
class BenchReport:
    verdict: Verdict
    reason: str
    hardware: str
    baseline: str
    cells: list[BenchmarkResult]
    bottlenecks: list[str]
    problems: list[str]
    """A sentence for each gate that did not pass: failed benchmarks, wrong known answers and regressions."""
    folder: Path
    gates: list[GateResult] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    """What else is new in the last run: gains, recoveries, software, and the machine's own speed."""
    versions: dict[str, str] = field(default_factory=dict)
    """For each version from old to new, the exact software of its last run."""

    def columns(self) -> list[str]:
        """The baseline, and the newest versions."""
        versions = list(self.versions or dict.fromkeys(cell.paddle for cell in self.cells))
        return [each for each in versions if each == self.baseline or each in versions[1 - MOST_COLUMNS :]]

    def rows(self) -> list[list[str]]:
        """A row for each benchmark and a column for each version, under their headings."""
        versions = self.columns()
        texts: dict[tuple[str, str], dict[str, str]] = {}
        for cell in self.cells:
            texts.setdefault((cell.name, cell.unit), {})[cell.paddle] = cell.text()
        rows = [["benchmark", "unit", *versions]]
        for (name, unit), by_version in texts.items():
            rows.append([name, unit, *(by_version.get(version, "-") for version in versions)])
        return rows


def figure(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
