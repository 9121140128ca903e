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
        self.frames = frames
        self.shift = shift
        self.shift_by_parts = False
        """Shift with split and concat. They stay in oneDNN's layout, which temporal_shift leaves and re-enters."""
        self._neighbour_masks: list[Tensor] = []
        """For each frame of the present batch, whether its clip has one before it, and whether one after it."""

    def layers(self, x: Tensor, keep: Tensor | None = None) -> Iterator[tuple[str, Tensor]]:
        if self.shift_by_parts:
            self._neighbour_masks = self._find_neighbours(x)
        pictures = x.reshape([-1, *x.shape[2:]])
        return super().layers(pictures, keep)

    def residual_input(self, x: Tensor) -> Tensor:
        """An eighth of the channels from the frame before, an eighth from the next; zeros past the ends."""
        if not self.shift:
            return x
        if self.shift_by_parts:
            return self._shifted_by_parts(x)
        return F.temporal_shift(x, self.frames, 1 / 8, data_format=self.layout)

    def consensus(self, features: Tensor) -> Tensor:
        """The mean over a clip's frames, as a pooling: Paddle 3.3's predictor prints a stray line for each `mean`."""
        count = self.topology.features
        by_clip = features.reshape([-1, 1, self.frames, count])
        return F.avg_pool2d(by_clip, (self.frames, 1)).reshape([-1, count])

    def _find_neighbours(self, clips: Tensor) -> list[Tensor]:
        place = np.arange(self.frames)
        zeros = paddle.zeros([paddle.shape(clips)[0], self.frames])
        masks = []
        for of_one_clip in (place > 0, place < self.frames - 1):
            of_each_clip = zeros + paddle.assign(of_one_clip.astype("float32"))
            masks.append(of_each_clip.reshape([-1, 1, 1, 1]))
        return masks

    def _shifted_by_parts(self, x: Tensor) -> Tensor:
        has_previous, has_next = self._neighbour_masks
        # Both eighths together: one alone may be half a block of oneDNN's 16 channels.
        quarter = x.shape[1] // 4
        moving, rest = paddle.split(x, [quarter, 3 * quarter], 1)
        is_first_eighth = np.arange(quarter) < quarter // 2
        first_eighth = paddle.assign(is_first_eighth.astype("float32").reshape(1, -1, 1, 1))
        # Move all the batch's frames by one, and blank those that came from another clip.
        delayed = paddle.concat([moving[:1], moving[:-1]]) * (has_previous * first_eighth)
        advanced = paddle.concat([moving[1:], moving[:1]]) * (has_next * (1 - first_eighth))
        return paddle.concat([delayed + advanced, rest], 1)
