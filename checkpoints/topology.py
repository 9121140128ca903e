"""ResNet v1.5 as data: its convolutions, and every tensor under its canonical (fluid) name."""

from dataclasses import dataclass
from functools import cached_property
from string import ascii_lowercase
from typing import Literal

RESNET50_STAGES = (3, 4, 6, 3)
FC_WEIGHT, FC_BIAS = "fc_0.w_0", "fc_0.b_0"
NORM_ROLES = ("scale", "offset", "mean", "variance")

Branch = Literal["stem", "2a", "2b", "2c", "1"]


@dataclass(frozen=True)
class Unit:
    """A convolution and its batch norm. Branch "1" is a block's shortcut."""

    stage: int
    block: int
    branch: Branch
    inputs: int
    outputs: int
    kernel: int
    stride: int

    @property
    def place(self) -> str:
        """The block as the paper counts it: "2a" to "5c"."""
        return f"{self.stage + 2}{ascii_lowercase[self.block]}"

    def tensor(self, role: str) -> str:
        """The canonical name of this unit's "weights", or of one of NORM_ROLES."""
        if self.branch == "stem":
            return "conv1_weights" if role == "weights" else f"bn_conv1_{role}"
        return f"{'res' if role == 'weights' else 'bn'}{self.place}_branch{self.branch}_{role}"


@dataclass(frozen=True)
class Block:
    reduce: Unit
    spatial: Unit
    expand: Unit
    shortcut: Unit | None

    @property
    def units(self) -> list[Unit]:
        return [self.reduce, self.spatial, self.expand, *([self.shortcut] if self.shortcut else [])]


@dataclass(frozen=True)
class Topology:
    classes: int
    stages: tuple[int, ...] = RESNET50_STAGES
    width: int = 64
    channels: int = 3
    """NVIDIA's stem has 4 input channels, of which the last only ever sees zeros."""

    @cached_property
    def stem(self) -> Unit:
        return Unit(0, 0, "stem", self.channels, self.width, 7, 2)

    @cached_property
    def blocks(self) -> list[Block]:
        blocks = []
        inputs = self.width
        for stage, count in enumerate(self.stages):
            narrow = self.width << stage
            for block in range(count):
                stride = 2 if stage and not block else 1
                blocks.append(
                    Block(
                        Unit(stage, block, "2a", inputs, narrow, 1, 1),
                        Unit(stage, block, "2b", narrow, narrow, 3, stride),
                        Unit(stage, block, "2c", narrow, 4 * narrow, 1, 1),
                        None if block else Unit(stage, block, "1", inputs, 4 * narrow, 1, stride),
                    )
                )
                inputs = 4 * narrow
        return blocks

    @cached_property
    def units(self) -> list[Unit]:
        return [self.stem, *(unit for block in self.blocks for unit in block.units)]

    @property
    def features(self) -> int:
        return self.blocks[-1].expand.outputs

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        shapes: dict[str, tuple[int, ...]] = {}
        for unit in self.units:
            shapes[unit.tensor("weights")] = (unit.outputs, unit.inputs, unit.kernel, unit.kernel)
            shapes |= {unit.tensor(role): (unit.outputs,) for role in NORM_ROLES}
        return shapes | {FC_WEIGHT: (self.features, self.classes), FC_BIAS: (self.classes,)}
