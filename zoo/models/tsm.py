"""TSM (Lin et al., 2019): ResNet on each frame, with channels shifted in time before each residual branch."""

from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn

from checkpoints.card import Card
from checkpoints.weights import Weights
from zoo.models.classifier import Tensor
from zoo.models.resnet import ResNet


class TemporalShift(nn.Layer):  # type: ignore[misc]
    """An eighth of the channels from the frame before, an eighth from the next; zeros past a clip's ends."""

    def __init__(self, frames: int, layout: str) -> None:
        super().__init__()
        self.frames = frames
        self.layout = layout
        self.neighbours: tuple[Tensor, ...] | None = None
        """For each frame of the present batch, whether its clip has one before it, and whether one after it.

        With these it shifts by split and concat. They stay in oneDNN's layout, which temporal_shift leaves.
        """

    def forward(self, x: Tensor) -> Tensor:
        if self.neighbours is None:
            return F.temporal_shift(x, self.frames, 1 / 8, data_format=self.layout)
        has_previous, has_next = self.neighbours
        # Both eighths together: one alone may be half a block of oneDNN's 16 channels.
        quarter = x.shape[1] // 4
        moving, rest = paddle.split(x, [quarter, 3 * quarter], 1)
        is_first_eighth = np.arange(quarter) < quarter // 2
        first_eighth = paddle.assign(is_first_eighth.astype("float32").reshape(1, -1, 1, 1))
        # Move all the batch's frames by one, and blank those that came from another clip.
        delayed = paddle.concat([moving[:1], moving[:-1]]) * (has_previous * first_eighth)
        advanced = paddle.concat([moving[1:], moving[:1]]) * (has_next * (1 - first_eighth))
        return paddle.concat([delayed + advanced, rest], 1)


class Consensus(nn.Layer):  # type: ignore[misc]
    """The mean over a clip's frames, as a pooling: Paddle 3.3's predictor prints a stray line for each `mean`."""

    def __init__(self, frames: int) -> None:
        super().__init__()
        self.frames = frames

    def forward(self, features: Tensor) -> Tensor:
        count = features.shape[1]
        by_clip = features.reshape([-1, 1, self.frames, count])
        return F.avg_pool2d(by_clip, (self.frames, 1)).reshape([-1, count])


class TSM(ResNet):
    """Clips [N, frames, 3, H, W] to logits [N, classes]."""

    def __init__(self, card: Card, weights: Weights, layout: str = "NCHW") -> None:
        self.frames = card.recipe.frames or 1
        self.shift = card.network.shift
        self._shifts_by_parts = False
        super().__init__(card, weights, layout)
        self.consensus = Consensus(self.frames)
        self.watched["consensus"] = self.watched.pop("flatten")

    def forward(self, x: Tensor, keep: Tensor | None = None) -> Tensor:
        if self._shifts_by_parts:
            self._tell_the_shifts_their_neighbours(x)
        pictures = x.reshape([-1, *x.shape[2:]])
        return self._classify(self.consensus(self._features(pictures, keep)))

    def mask_shape(self, samples: int) -> tuple[int, int]:
        return super().mask_shape(samples * self.frames)

    def prepare_for_predictor(self) -> None:
        self._shifts_by_parts = self.shift and self.frames > 1

    def _before_residual(self) -> dict[str, Any]:
        return {"shift": TemporalShift(self.frames, self.layout)} if self.shift else {}

    def _tell_the_shifts_their_neighbours(self, clips: Tensor) -> None:
        place = np.arange(self.frames)
        zeros = paddle.zeros([paddle.shape(clips)[0], self.frames])
        masks = []
        for of_one_clip in (place > 0, place < self.frames - 1):
            of_each_clip = zeros + paddle.assign(of_one_clip.astype("float32"))
            masks.append(of_each_clip.reshape([-1, 1, 1, 1]))
        for layer in self.sublayers():
            if isinstance(layer, TemporalShift):
                layer.neighbours = tuple(masks)


class PPTSM(TSM):
    """PaddleVideo's TSM: on ResNet-D, and with leaky ReLU throughout."""

    def _activation(self) -> Any:
        return nn.LeakyReLU()
