"""A finding: the answer to one of `zoo upgrade`'s questions."""

from dataclasses import dataclass

from zoo.core.agreement import Agreement
from zoo.core.verdicts import Verdict
from zoo.runtime.workers import WorkerError

_IN_UPGRADE_WORDS: dict[Verdict, Verdict] = {"pass": "go", "fail": "no-go"}


@dataclass(frozen=True)
class Finding:
    check: str
    status: Verdict
    """go, no-go, inconclusive, or note: one that decides nothing."""
    detail: str


def from_verdict(check: str, verdict: Verdict, detail: str) -> Finding:
    return Finding(check, _IN_UPGRADE_WORDS.get(verdict, verdict), detail)


def from_agreement(compared: Agreement) -> Finding:
    detail = f"largest difference {compared.difference:.1e}, tolerance {compared.tolerance:.1e}"
    return Finding(compared.name, "go" if compared.passed else "no-go", detail)


def from_failure(check: str, old: object, new: object) -> Finding:
    """`old` and `new` are what the two versions gave, and at least one is a WorkerError."""
    if isinstance(old, WorkerError):
        also = f"; the new one too: {new}" if isinstance(new, WorkerError) else ""
        detail = f"nothing to compare with, as the old version {old.kind}: {old}{also}"
        return Finding(check, "inconclusive", detail)
    assert isinstance(new, WorkerError)
    return Finding(check, "no-go", f"the new version {new.kind}: {new}")
