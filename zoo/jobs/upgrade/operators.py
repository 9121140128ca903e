"""The part `ops`: which cells of the conformance suite changed?"""

from collections.abc import Iterator

from zoo.conformance.suite import conformance
from zoo.jobs.upgrade.findings import Finding
from zoo.jobs.upgrade.versions import VersionPair


def changed_operators(versions: VersionPair) -> Iterator[Finding]:
    """Only notes: an operator counts against the upgrade only through a model that uses it."""
    before = {cell.key: cell.status for cell in conformance(versions.device, stack=versions.old)}
    after = conformance(versions.device, stack=versions.new)
    changes: dict[tuple[str, str, str], list[str]] = {}
    for cell in after:
        if cell.key in before and before[cell.key] != cell.status:
            changes.setdefault((cell.mode, before[cell.key], cell.status), []).append(cell.label)
    for (mode, was, now), labels in changes.items():
        yield Finding(f"operators in {mode} mode", "note", f"{was} to {now}: {', '.join(labels)}")
    if not changes:
        yield Finding("operators", "note", f"none of the {len(after)} cells changed")
