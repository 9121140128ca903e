"""ResNet at five depths, the `_vd` form of each, and the two video networks that are built on them."""

from dataclasses import replace

from checkpoints.architectures.resnet.blueprint import ResNetBlueprint
from checkpoints.blueprint import Architecture

_STAGES = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


def _resnet(depth: int, vd: bool, title: str | None = None) -> Architecture:
    title = title or f"ResNet{depth}{'-vd' if vd else ''}"
    bottleneck = depth >= 50

    def blueprint(classes: int, stages: tuple[int, ...], width: int) -> ResNetBlueprint:
        return ResNetBlueprint(
            classes,
            stages,
            width,
            bottleneck=bottleneck,
            vd=vd,
            projects_first=vd and not bottleneck,
            numbered=depth > 50,
            title=title,
        )

    return Architecture(
        name=f"resnet{depth}{'_vd' if vd else ''}",
        title=title,
        stages=_STAGES[depth],
        blueprint=blueprint,
        layer="zoo.models.resnet:ResNet",
    )


ARCHITECTURES = (
    *(_resnet(depth, vd) for depth in _STAGES for vd in (False, True)),
    replace(_resnet(50, vd=False, title="TSM"), name="tsm", video=True, layer="zoo.models.tsm:TSM"),
    replace(_resnet(50, vd=True, title="PP-TSM"), name="pptsm", video=True, layer="zoo.models.tsm:PPTSM"),
)
