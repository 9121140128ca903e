"""Trying one version after another against the good one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from checkpoints.progress import Progress, Task
from zoo.core.verdicts import Verdict, worst
from zoo.jobs.bisect.candidates import Candidate
from zoo.jobs.bisect.result import BisectionStep
from zoo.jobs.upgrade.checks import Check
from zoo.jobs.upgrade.findings import Finding
from zoo.jobs.upgrade.slowdowns import Slowdown
from zoo.jobs.upgrade.versions import VersionPair
from zoo.runtime.environments import InstallationError, Stack, paddle_version
from zoo.runtime.workers import WorkerError

Findings = dict[Check, list[Finding]]
_RELATIVE_PARTS = ("accuracy", "speed")
"""These only compare two versions, so no version fails them against itself."""


class Trials:
    """Learns from the bad version which failures to look for, and then looks for only those."""

    def __init__(self, good: Candidate, device: str, folder: Path, progress: Progress) -> None:
        self._good = good
        self._device = device
        self._folder = folder
        self._progress = progress
        self._findings_by_version: dict[str, Findings] = {}
        self._bad_starts = True
        self.sought: dict[Check, set[str]] = {}
        """The names of the findings that the bad version fails, by the check that gives them."""
        self.steps: list[BisectionStep] = []

    def try_bad(self, bad: Candidate, checks: Sequence[Check]) -> BisectionStep:
        """Run every check. What fails is sought from here on."""
        self._good.stack.python(self._progress)
        bad.stack.python(self._progress)
        self._bad_starts = self._error_at_start(bad.stack) is None
        findings = self._run(bad, checks)
        for check, its_findings in findings.items():
            if failed := {finding.check for finding in its_findings if finding.status == "no-go"}:
                self.sought[check] = failed
        return self._record(bad, worst(finding.status for finding in _flat(findings)), findings)

    def try_good(self, dali: str | None) -> list[str]:
        """Stop seeking what the good Paddle fails too, with the others' `dali`. Returns the names of those findings."""
        if dali == self._good.stack.dali:
            control = self._good
            checks = [check for check in self.sought if check.part not in _RELATIVE_PARTS]
        else:
            control = Candidate(self._good.version, replace(self._good.stack, dali=dali))
            control.stack.python(self._progress)
            checks = list(self.sought)
        if not checks:
            return []
        findings = self._run(control, checks)
        dropped = []
        for check, its_findings in findings.items():
            for name in sorted(self.sought[check]):
                if status_of({name}, its_findings) != "go":
                    self.sought[check].remove(name)
                    dropped.append(name)
        self.sought = {check: names for check, names in self.sought.items() if names}
        self._record(control, "no-go" if dropped and not self.sought else "go", findings)
        return dropped

    def try_between(self, candidate: Candidate) -> BisectionStep:
        """Repeat the checks that failed. A version that is broken in some other way is inconclusive."""
        try:
            candidate.stack.python(self._progress)
        except InstallationError as error:
            return self._step_over(candidate, str(error))
        if self._bad_starts and (failure := self._error_at_start(candidate.stack)):
            return self._step_over(candidate, f"it does not start: {failure}")
        findings = self._run(candidate, list(self.sought))
        status = worst(status_of(names, findings[check]) for check, names in self.sought.items())
        return self._record(candidate, status, findings)

    def passed_by(self, candidate: Candidate) -> list[str]:
        """The sought findings that a version which was tried does not fail."""
        findings = self._findings_by_version[candidate.name]
        return [
            name
            for check, names in self.sought.items()
            for name in sorted(names)
            if status_of({name}, findings[check]) != "no-go"
        ]

    def slowdowns(self, last_good: Candidate, first_bad: Candidate) -> list[Slowdown]:
        """Where the time went between the two, in each workload for which the second is too slow."""
        versions = VersionPair(last_good.stack, first_bad.stack, self._device)
        findings = self._findings_by_version[first_bad.name]
        return [slowdown for check in self.sought for slowdown in check.slowdowns(versions, findings[check])]

    def _error_at_start(self, stack: Stack) -> WorkerError | None:
        answer = VersionPair(self._good.stack, stack, self._device).run(stack, paddle_version)
        return answer if isinstance(answer, WorkerError) else None

    def _run(self, candidate: Candidate, checks: Sequence[Check]) -> Findings:
        versions = VersionPair(self._good.stack, candidate.stack, self._device)
        findings = {}
        for done, check in enumerate(checks):
            self._progress(Task(f"Checking Paddle {candidate.name}", check.part), done, len(checks))
            findings[check] = list(check.run(versions, self._folder / candidate.name))
        self._findings_by_version[candidate.name] = findings
        return findings

    def _record(self, candidate: Candidate, status: Verdict, findings: Findings) -> BisectionStep:
        every_finding = _flat(findings)
        not_passed = [finding for finding in every_finding if finding.status != "go"]
        deciding = [finding for finding in every_finding if finding.status == status] or not_passed
        reason = "; ".join(f"{finding.check}: {finding.detail}" for finding in deciding)
        self.steps.append(BisectionStep(candidate.name, status, reason, every_finding))
        return self.steps[-1]

    def _step_over(self, candidate: Candidate, reason: str) -> BisectionStep:
        self.steps.append(BisectionStep(candidate.name, "inconclusive", reason))
        return self.steps[-1]


def status_of(sought: set[str], findings: Iterable[Finding]) -> Verdict:
    """How one check's findings stand on those named in `sought`.

    A check that breaks down gives other findings than one that runs, so a sought one may be missing. It has then
    passed only if the whole check has: a version with another fault tells nothing about this one.
    """
    statuses = {finding.check: finding.status for finding in findings}
    if_missing: Verdict = "go" if worst(statuses.values()) == "go" else "inconclusive"
    return worst(statuses.get(name, if_missing) for name in sought)


def _flat(findings: Findings) -> list[Finding]:
    return [finding for its_findings in findings.values() for finding in its_findings]
