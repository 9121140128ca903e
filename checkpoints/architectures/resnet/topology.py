"""The ResNet family as data: its convolutions, and every tensor under its canonical (fluid) name."""

from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase
from typing import Literal

from checkpoints.blueprint import Role

RESNET50_STAGES = (3, 4, 6, 3)
FC_WEIGHT = "fc_0.w_0"
FC_BIAS = "fc_0.b_0"
NORM_ROLES: tuple[Role, ...] = ("scale", "offset", "mean", "variance")
_NUMBERED_STAGE = 2

Branch = Literal["stem", "2a", "2b", "2c", "1"]


@dataclass(frozen=True)
class Unit:
    """A convolution and its batch norm. Branch "1" is a block's shortcut."""

    stage: int
    block: int
    """In the stem, the convolution's place in it."""
    place: str
    """The block as the paper counts it, "2a" to "5c". In the stem "1", or "1_1" to "1_3"."""
    branch: Branch
    inputs: int
    outputs: int
    kernel: int
    stride: int
    pooled: bool = False
    """Whether an average pool halves its input first."""

    def tensor(self, role: str) -> str:
        """The canonical name of this unit's "weights", or of one of NORM_ROLES."""
        if self.branch != "stem":
            return f"{'res' if role == 'weights' else 'bn'}{self.place}_branch{self.branch}_{role}"
        if role == "weights":
            return f"conv{self.place}_weights"
        return f"bn_conv1_{role}" if self.place == "1" else f"bnv{self.place}_{role}"


@dataclass(frozen=True)
class Block:
    residual: tuple[Unit, ...]
    """Three in a bottleneck, and two in a basic block."""
    shortcut: Unit | None

    @property
    def place(self) -> str:
        return self.residual[0].place

    @property
    def units(self) -> list[Unit]:
        return [*self.residual, *([self.shortcut] if self.shortcut else [])]


@dataclass(frozen=True)
class Topology:
    """By default ResNet50 v1.5 (He et al., 2015, with the stride on the 3x3 convolution)."""

    classes: int
    stages: tuple[int, ...] = RESNET50_STAGES
    width: int = 64
    channels: int = 3
    """NVIDIA's stem has 4 input channels, of which the last only ever sees zeros."""
    bottleneck: bool = True
    """False for the basic blocks of depths 18 and 34."""
    vd: bool = False
    """ResNet-D (He et al., 2018): a stem of three convolutions, and shortcuts that pool where others stride."""
    projects_first: bool = False
    """Whether the first basic block has a convolution as its shortcut. PaddleClas's has, and torchvision's has not."""
    numbered: bool = False
    """Depths 101 and 152 call the blocks of their long stage 4a, 4b1, 4b2 and so on."""

    def __post_init__(self) -> None:
        lettered = [count for stage, count in enumerate(self.stages) if not self._is_numbered(stage)]
        if max(lettered) > len(ascii_lowercase):
            raise ValueError("only the third stage of depths 101 and 152 can have more than 26 blocks")

    @cached_property
    def stem(self) -> list[Unit]:
        if not self.vd:
            return [Unit(0, 0, "1", "stem", self.channels, self.width, kernel=7, stride=2)]
        half = self.width // 2
        return [
            Unit(0, 0, "1_1", "stem", self.channels, half, kernel=3, stride=2),
            Unit(0, 1, "1_2", "stem", half, half, kernel=3, stride=1),
            Unit(0, 2, "1_3", "stem", half, self.width, kernel=3, stride=1),
        ]

    @cached_property
    def blocks(self) -> list[Block]:
        blocks = []
        inputs = self.width
        for stage, count in enumerate(self.stages):
            for number in range(count):
                blocks.append(self._block(stage, number, inputs))
                inputs = blocks[-1].residual[-1].outputs
        return blocks

    @cached_property
    def units(self) -> list[Unit]:
        return [*self.stem, *(unit for block in self.blocks for unit in block.units)]

    @property
    def features(self) -> int:
        return self.blocks[-1].residual[-1].outputs

    def _block(self, stage: int, number: int, inputs: int) -> Block:
        place = self._place(stage, number)
        narrow = self.width << stage
        stride = 2 if stage and not number else 1

        def unit(branch: Branch, inputs: int, outputs: int, kernel: int, stride: int, pooled: bool = False) -> Unit:
            return Unit(stage, number, place, branch, inputs, outputs, kernel, stride, pooled)

        if self.bottleneck:
            outputs = 4 * narrow
            residual = [
                unit("2a", inputs, narrow, kernel=1, stride=1),
                unit("2b", narrow, narrow, kernel=3, stride=stride),
                unit("2c", narrow, outputs, kernel=1, stride=1),
            ]
        else:
            outputs = narrow
            residual = [
                unit("2a", inputs, narrow, kernel=3, stride=stride),
                unit("2b", narrow, outputs, kernel=3, stride=1),
            ]
        if number or (inputs == outputs and not self.projects_first):
            return Block(tuple(residual), None)
        pooled = self.vd and stride > 1
        return Block(tuple(residual), unit("1", inputs, outputs, 1, 1 if pooled else stride, pooled))

    def _place(self, stage: int, number: int) -> str:
        if number and self._is_numbered(stage):
            return f"{stage + 2}b{number}"
        return f"{stage + 2}{ascii_lowercase[number]}"

    def _is_numbered(self, stage: int) -> bool:
        return self.numbered and stage == _NUMBERED_STAGE
