"""The versions that a bisection searches."""

from dataclasses import dataclass
from importlib import metadata

from packaging.utils import canonicalize_name
from packaging.version import Version

from checkpoints.errors import ZooError
from checkpoints.progress import Progress
from zoo.runtime.environments import CPU_BUILD, CURRENT, Stack
from zoo.runtime.indexes import versions_between


@dataclass(frozen=True)
class Candidate:
    version: Version
    stack: Stack

    @property
    def name(self) -> str:
        return str(self.version)


def list_candidates(good: Stack, bad: Stack, prereleases: bool, progress: Progress) -> list[Candidate]:
    """From `good` to `bad`, oldest first. Those between are the same build as the two, with the DALI of `bad`."""
    build = _build_of(good)
    if _build_of(bad) != build:
        raise ZooError(f"GOOD is {build} and BAD is {_build_of(bad)}: name two versions of one build")
    if good.paddle == CURRENT and bad.dali:
        raise ZooError("--dali is tried with GOOD too, and `current` cannot change its DALI: name GOOD by its version")
    first = _pinned(good)
    last = _pinned(bad)
    if first.version >= last.version:
        raise ZooError(f"GOOD must be older than BAD, and {first.name} is not older than {last.name}")

    index = bad.index or good.index
    prereleases = prereleases or first.version.is_prerelease or last.version.is_prerelease
    # A bare version shares its environment with `upgrade`.
    template = Stack(first.version.public if build == CPU_BUILD else build, bad.dali, index)
    between: list[Candidate] = []
    for version in versions_between(build, first.version, last.version, index, prereleases):
        progress("Listing the versions", len(between), None)
        between.append(Candidate(version, template.at(version)))
    return [first, *sorted(between, key=lambda candidate: candidate.version), last]


def _build_of(stack: Stack) -> str:
    if stack.paddle != CURRENT:
        return stack.distribution()
    for distribution in metadata.distributions():
        name = canonicalize_name(distribution.name or "")
        if name.startswith(CPU_BUILD):
            return name
    raise ZooError("`current` has no Paddle installed: name a version")


def _pinned(stack: Stack) -> Candidate:
    if stack.paddle == CURRENT:
        return Candidate(Version(metadata.version(_build_of(stack))), stack)
    version = stack.find_version()
    return Candidate(version, stack if stack.paddle.endswith(".whl") else stack.at(version))
