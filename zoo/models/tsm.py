"""TSM (Lin et al., 2019): ResNet on each frame, with channels shifted in time before each residual branch."""

from collections.abc import Iterator

import paddle.nn.functional as F

from checkpoints.weights import Weights
from zoo.models.resnet import ResNet, Tensor


class TSM(ResNet):
    """Clips [N, frames, 3, H, W] to logits [N, classes]."""

    def __init__(self, weights: Weights, frames: int, feature_scale: float = 1.0) -> None:
        super().__init__(weights, feature_scale)
        self.frames = frames

    def layers(self, x: Tensor) -> Iterator[tuple[str, Tensor]]:
        return super().layers(x.reshape([-1, *x.shape[2:]]))

    def residual_input(self, x: Tensor) -> Tensor:
        """An eighth of the channels from the frame before, an eighth from the next; zeros past the ends."""
        return F.temporal_shift(x, self.frames, 1 / 8)

    def pool(self, x: Tensor) -> Tensor:
        features = self.topology.features
        per_frame = super().pool(x).reshape([-1, 1, self.frames, features])
        # The mean over frames as a pooling: Paddle 3.3's predictor prints a stray line for each `mean`.
        return F.avg_pool2d(per_frame, (self.frames, 1)).reshape([-1, features])
