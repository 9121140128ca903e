"""TSM (Lin et al., 2019): ResNet on each frame, with channels shifted in time before each residual branch."""

from collections.abc import Iterator

import numpy as np
import paddle
import paddle.nn.functional as F

from checkpoints.weights import Weights
from zoo.models.resnet import ResNet, Settings, Tensor


class TSM(ResNet):
    """Clips [N, frames, 3, H, W] to logits [N, classes]."""

    def __init__(
        self,
        weights: Weights,
        frames: int,
        feature_scale: float = 1.0,
        settings: Settings | None = None,
        layout: str = "NCHW",
        shift: bool = True,
    ) -> None:
        super().__init__(weights, feature_scale, settings, layout)
        self.frames, self.shift = frames, shift
        self.shift_by_parts = False
        """Shift with split and concat. They stay in oneDNN's layout, which temporal_shift leaves and re-enters."""
        self._has_neighbour: list[Tensor] = []

    def layers(self, x: Tensor, keep: Tensor | None = None) -> Iterator[tuple[str, Tensor]]:
        if self.shift_by_parts:
            # Per frame, whether its clip has one before it, and one after it.
            place = np.arange(self.frames)
            blank = paddle.zeros([paddle.shape(x)[0], self.frames])
            masks = (place > 0, place < self.frames - 1)
            self._has_neighbour = [(blank + paddle.assign(m.astype("float32"))).reshape([-1, 1, 1, 1]) for m in masks]
        return super().layers(x.reshape([-1, *x.shape[2:]]), keep)

    def residual_input(self, x: Tensor) -> Tensor:
        """An eighth of the channels from the frame before, an eighth from the next; zeros past the ends."""
        if not self.shift:
            return x
        if not self.shift_by_parts:
            return F.temporal_shift(x, self.frames, 1 / 8, data_format=self.layout)
        # Both eighths together: one alone may be half a block of oneDNN's 16 channels.
        quarter = x.shape[1] // 4
        moving, rest = paddle.split(x, [quarter, 3 * quarter], 1)
        first = paddle.assign((np.arange(quarter) < quarter // 2).astype("float32").reshape(1, -1, 1, 1))
        # Move all the batch's frames by one, and blank those that came from another clip.
        delayed = paddle.concat([moving[:1], moving[:-1]]) * (self._has_neighbour[0] * first)
        advanced = paddle.concat([moving[1:], moving[:1]]) * (self._has_neighbour[1] * (1 - first))
        return paddle.concat([delayed + advanced, rest], 1)

    def consensus(self, features: Tensor) -> Tensor:
        count = self.topology.features
        # The mean over frames as a pooling: Paddle 3.3's predictor prints a stray line for each `mean`.
        return F.avg_pool2d(features.reshape([-1, 1, self.frames, count]), (self.frames, 1)).reshape([-1, count])
