"""What `zoo port` returns, and its tables."""

from dataclasses import dataclass, field
from pathlib import Path

from checkpoints.errors import some
from zoo.core.verdicts import Verdict
from zoo.porting.groups import CauseGroup, SourceGroup
from zoo.porting.samples import SampleResult
from zoo.porting.scores import Level
from zoo.reports.summary import TextTable


@dataclass(frozen=True)
class Porting:
    verdict: Verdict
    reason: str
    backend: str
    samples: list[SampleResult]
    """In the order of the sources."""
    levels: list[Level]
    """The pass rate and the scores at each tolerance level."""
    resumed: int
    """The samples that an earlier run in the same folder had finished."""
    folder: Path
    causes: list[CauseGroup] = field(default_factory=list)
    """The failures by cause, the most frequent first."""
    sources: list[SourceGroup] = field(default_factory=list)
    """The samples by source, that with the most failures first."""
    notes: list[str] = field(default_factory=list)

    def rows(self) -> list[list[str]]:
        """The samples as a table of text, under a row of headings."""
        rows = [["sample", "status", "level", "speed-up", ""]]
        for sample in self.samples:
            level = "-" if sample.level is None else str(sample.level)
            speedup = f"{sample.speedup:.2f}x" if sample.speedup else "-"
            rows.append([sample.name, sample.status, level, speedup, _remarks(sample)])
        return rows

    def grouped_tables(self) -> dict[str, TextTable]:
        """By their titles. A single sample has none."""
        if len(self.samples) == 1:
            return {}
        tables = {}
        if self.causes:
            tables["Failures by cause"] = self._cause_rows()
        tables["Samples by source"] = self._source_rows()
        return tables

    def _cause_rows(self) -> TextTable:
        rows = [["failures", "cause", "sources", "such as"]]
        for group in self.causes:
            sources = ", ".join(f"{source} ({count:,})" for source, count in group.sources.items())
            rows.append([f"{len(group.samples):,}", group.cause, sources, some(group.samples, 2)])
        return rows

    def _source_rows(self) -> TextTable:
        rows = [["source", "failures", "passed", "rate", "ES"]]
        for group in self.sources:
            failures = f"{group.samples - group.passed:,}"
            passed = f"{group.passed:,} of {group.samples:,}"
            rows.append([group.source, failures, passed, f"{group.passed / group.samples:.0%}", f"{group.es:.3f}"])
        return rows


def _remarks(sample: SampleResult) -> str:
    remarks = [sample.detail] if sample.detail else []
    if sample.rescaled:
        remarks.append(f"rescaled, since {sample.rescaled}")
    if sample.specialised:
        remarks.append(f"specialised on {sample.specialised:,} of the example's values")
    if sample.why_fixed:
        remarks.append(f"the batch size is the example's, since {sample.why_fixed}")
    return "; ".join(remarks)
