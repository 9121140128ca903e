"""What `zoo bisect` returns."""

from dataclasses import dataclass, field
from pathlib import Path

from zoo.core.verdicts import Verdict
from zoo.jobs.upgrade.findings import Finding
from zoo.jobs.upgrade.slowdowns import Slowdown


@dataclass(frozen=True)
class BisectionStep:
    """One version, tried against the good one.

    Attributes:
        status: "go", "no-go", or "inconclusive" for one that was stepped over.
        reason: What decided it, or why nothing did.
        findings: Empty if the version does not install or does not start.
    """

    version: str
    status: Verdict
    reason: str
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Bisection:
    """Which version is the first that is worse.

    Attributes:
        verdict: "no-go" if one version is at fault, "go" if the bad version is no worse, and else "inconclusive".
        first_bad: The version at fault, if the search came down to one.
        last_good: The newest version that passed, if there was a search.
        suspects: The versions among which the first bad one lies: it alone, or with those stepped over before it.
        versions: All that were listed, from the good one to the bad one.
        steps: In the order in which they were tried.
        slowdowns: Where the time went, from `last_good` to the last of the `suspects`.
    """

    verdict: Verdict
    reason: str
    good: str
    bad: str
    first_bad: str | None
    last_good: str | None
    suspects: list[str]
    versions: list[str]
    steps: list[BisectionStep]
    slowdowns: list[Slowdown]
    notes: list[str]
    folder: Path

    def rows(self) -> list[tuple[str, ...]]:
        """The steps by version, as a table of text under its headings."""
        numbered = sorted(enumerate(self.steps, 1), key=lambda entry: self.versions.index(entry[1].version))
        rows = [(step.version, str(number), step.status, step.reason) for number, step in numbered]
        return [("version", "step", "result", "evidence"), *rows]
