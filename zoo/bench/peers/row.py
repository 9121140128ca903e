"""What a row of `zoo bench peers` is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from zoo.bench.workloads import Case

Table = Literal["peers", "optimisations"]
OURS = "ours"
"""The name of our side, beside those of the peers."""


@dataclass(frozen=True)
class ScoredPrecision:
    """How one engine did at one precision, on the samples that judge a tuned row."""

    engine: str
    precision: str
    right: int
    """Its right answers. For samples without labels, those that are float32's."""
    samples: int
    accurate: bool
    """Whether it loses little enough against our float32."""
    chosen: bool
    """Whether it is the engine's fastest among the accurate ones."""


@dataclass(frozen=True, kw_only=True)
class PeerRow:
    name: str
    target: float | None
    """How many times as fast as the peer ours should be."""
    ours: Case
    peers: Mapping[str, Case]
    """The fastest of them is the one that counts. One that cannot run here is left out, if another can."""
    tolerance: float | None
    """For outputs of size 1, and more for larger ones. None where the two do different work."""
    pictures: bool = False
    """Whether the outputs are pictures, which are compared by their mean difference."""
    references: Mapping[str, Case] = field(default_factory=dict)
    """For each peer and for OURS, the case whose output it must give. Without any, the peers must give ours."""
    needs: tuple[str, ...] = ()
    """The packages that the peers import."""
    reads: Literal["images", "clips"] | None = None
    """The user's files that it takes, for want of which it takes generated ones."""
    peer_variables: Mapping[str, str] = field(default_factory=dict)
    peer_items_per_item: float = 1
    """For a peer that counts in another unit."""
    table: Table = "peers"
    precisions: tuple[ScoredPrecision, ...] = ()
    """Those from which the two sides were chosen."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class PlannedRow:
    """A row whose sides take work to prepare, which is done only if it is selected."""

    name: str
    prepare: Callable[[str], PeerRow]
    """Takes the name."""
    needs: tuple[str, ...] = ()
    lacks: str = ""
    """What the user has yet to pass. The row is left out without it."""
