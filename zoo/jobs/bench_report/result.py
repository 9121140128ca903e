"""What `zoo bench report` returns."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from zoo.bench.history import RunState
from zoo.core.verdicts import Verdict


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
        text = f"{self.value:.3g}" if self.value < 100 else f"{self.value:.0f}"
        if self.ratio is not None:
            text += f" · {self.ratio:.2f}x"
        if self.low is not None:
            text += f" [{self.low:.2f}, {self.high:.2f}]"
        return text


@dataclass(frozen=True)
class BenchReport:
    verdict: Verdict
    reason: str
    hardware: str
    baseline: str
    cells: list[BenchmarkResult]
    bottlenecks: list[str]
    problems: list[str]
    """Failed benchmarks, wrong known answers, and regressions against each version's previous run."""
    folder: Path

    def rows(self) -> list[list[str]]:
        """A row for each benchmark and a column for each version, under their headings."""
        versions = oldest_first(cell.paddle for cell in self.cells)
        texts: dict[tuple[str, str], dict[str, str]] = {}
        for cell in self.cells:
            texts.setdefault((cell.name, cell.unit), {})[cell.paddle] = cell.text()
        rows = [["benchmark", "unit", *versions]]
        for (name, unit), by_version in texts.items():
            rows.append([name, unit, *(by_version.get(version, "-") for version in versions)])
        return rows


def oldest_first(versions: Iterable[str]) -> list[str]:
    """Each once, with numbers in their order as numbers: 3.9 comes before 3.10."""
    return sorted(set(versions), key=lambda version: re.sub(r"\d+", lambda digits: digits[0].zfill(12), version))
