"""TSM (Lin et al., 2019): ResNet on each frame, with channels shifted in time before each residual branch."""

from collections.abc import Iterator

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

    def layers(self, x: Tensor, keep: Tensor | None = None) -> Iterator[tuple[str, Tensor]]:
        return super().layers(x.reshape([-1, *x.shape[2:]]), keep)

    def residual_input(self, x: Tensor) -> Tensor:
        """An eighth of the channels from the frame before, an eighth from the next; zeros past the ends."""
        return F.temporal_shift(x, self.frames, 1 / 8, data_format=self.layout) if self.shift else x

    def consensus(self, features: Tensor) -> Tensor:
        count = self.topology.features
        # The mean over frames as a pooling: Paddle 3.3's predictor prints a stray line for each `mean`.
        return F.avg_pool2d(features.reshape([-1, 1, self.frames, count]), (self.frames, 1)).reshape([-1, count])
