"""TSM (Lin et al., 2019): ResNet on each frame, with channels shifted in time before each residual branch."""

from collections.abc import Iterator
from typing import Any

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
        self.is_time_first = False
        """Whether the rows are every clip's first frame, then every clip's second, and so on.

        It then shifts by split and concat alone. They stay in oneDNN's layout, which temporal_shift leaves, as do a
        slice and a product with a mask.
        """

    def forward(self, x: Tensor) -> Tensor:
        if not self.is_time_first:
            return F.temporal_shift(x, self.frames, 1 / 8, data_format=self.layout)
        channels = x.shape[1]
        eighth, quarter = channels // 8, channels // 4
        from_previous, from_next, rest = paddle.split(x, [eighth, quarter - eighth, channels - quarter], 1)
        *earlier, last = self._pieces(from_previous, single_frame=-1)
        first, *later = self._pieces(from_next, single_frame=0)
        # Zeros made from a frame have its layout.
        return paddle.concat([paddle.concat([0 * last, *earlier]), paddle.concat([*later, 0 * first]), rest], 1)

    def _pieces(self, x: Tensor, single_frame: int) -> list[Tensor]:
        """Cut in time, so that one end is a single frame. A concat of nothing but single rows leaves the layout."""
        if self.frames % 2:
            return list(paddle.split(x, self.frames))
        halves = [[half] for half in paddle.split(x, 2)]
        halves[single_frame] = paddle.split(halves[single_frame][0], self.frames // 2)
        return [*halves[0], *halves[1]]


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
        self._is_time_first = False
        super().__init__(card, weights, layout)
        self.consensus = Consensus(self.frames)
        self.watched["consensus"] = self.watched.pop("flatten")

    def forward(self, x: Tensor, keep: Tensor | None = None) -> Tensor:
        pictures = (_swapped(x) if self._is_time_first else x).reshape([-1, *x.shape[2:]])
        features = self._features(pictures, keep)
        return self._classify(self.consensus(self._by_clip(features) if self._is_time_first else features))

    def layers(self, x: Tensor, keep: Tensor | None = None) -> Iterator[tuple[str, Tensor]]:
        for name, output in super().layers(x, keep):
            yield name, self._by_clip(output) if self._is_time_first and len(output.shape) == 4 else output

    def mask_shape(self, samples: int) -> tuple[int, int]:
        return super().mask_shape(samples * self.frames)

    def prepare_for_predictor(self) -> None:
        self._is_time_first = self.shift and self.frames > 1
        for layer in self.sublayers():
            if isinstance(layer, TemporalShift):
                layer.is_time_first = self._is_time_first

    def _before_residual(self) -> dict[str, Any]:
        return {"shift": TemporalShift(self.frames, self.layout)} if self.shift else {}

    def _by_clip(self, by_time: Tensor) -> Tensor:
        """From rows in the order of time to each clip's frames together."""
        rest = by_time.shape[1:]
        return _swapped(by_time.reshape([self.frames, -1, *rest])).reshape([-1, *rest])


def _swapped(x: Tensor) -> Tensor:
    return x.transpose([1, 0, *range(2, len(x.shape))])


class PPTSM(TSM):
    """PaddleVideo's TSM: on ResNet-D, and with leaky ReLU throughout."""

    def _activation(self) -> Any:
        return nn.LeakyReLU()
