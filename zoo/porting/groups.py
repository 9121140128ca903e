"""A batch's samples, grouped by why they failed and by where they came from."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from zoo.porting.samples import SampleResult
from zoo.porting.scores import error_aware_score


@dataclass(frozen=True)
class CauseGroup:
    cause: str
    samples: list[str]
    """Their names. One that lacks several operators is in the group of each."""
    sources: dict[str, int]
    """How many of them each source has, the most first."""


@dataclass(frozen=True)
class SourceGroup:
    source: str
    samples: int
    passed: int
    es: float
    """The error-aware score of these samples, at the level that they are held to."""


def by_cause(samples: Sequence[SampleResult], level: int) -> list[CauseGroup]:
    """The failures, the most frequent cause first."""
    failed = defaultdict(list)
    for sample in samples:
        if not sample.passes(level):
            for cause in sample.causes or (sample.status,):
                failed[cause].append(sample)
    groups = [
        CauseGroup(cause, [each.name for each in alike], dict(Counter(each.source for each in alike).most_common()))
        for cause, alike in failed.items()
    ]
    return sorted(groups, key=lambda group: (-len(group.samples), group.cause))


def by_source(samples: Sequence[SampleResult], level: int) -> list[SourceGroup]:
    """The source with the most failures first."""
    found = defaultdict(list)
    for sample in samples:
        found[sample.source].append(sample)
    groups = [
        SourceGroup(source, len(alike), sum(each.passes(level) for each in alike), error_aware_score(alike, level))
        for source, alike in found.items()
    ]
    return sorted(groups, key=lambda group: (group.passed - group.samples, -group.samples, group.source))
