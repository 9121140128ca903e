from typing import Any

from .base import metric
from .common import CLIPS, CORES, DATA, DEVICES, Lacking, PaddleBenchmark, by_profile, card

THREADS = by_profile([CORES], sorted({1, max(1, CORES // 2), CORES}))
PICTURES = by_profile([32], [32, 128])
"""In a batch, so an eighth as many clips of 8 frames."""


class Pipeline(PaddleBenchmark):
    """From files to Paddle tensors, through DALI and through paddle.io.DataLoader."""

    param_names = ("pipeline", "loader", "threads", "batch", "device")
    params = (["image evaluation", "image training", "video"], ["dali", "dataloader"], THREADS, PICTURES, DEVICES)

    def case(self, *parameters: Any) -> Any:
        pipeline, loader, threads, batch, device = parameters
        model = card("tsm" if pipeline == "video" else "resnet50")
        return loading(model, pipeline == "image training", loader, threads, batch, device)

    @metric("pipeline", per="images", per_when=CLIPS)
    def time_sample(self, *parameters: Any) -> None:
        self.workload.step()


def loading(model: Any, training: bool, loader: str, threads: int, pictures: int, device: str) -> Any:
    from .measured import workloads

    if loader == "dataloader" and device != "cpu":
        raise Lacking("paddle.io.DataLoader decodes on the CPU only")
    return workloads.Loading(
        model,
        training=training,
        loader="dali" if loader == "dali" else "pillow-dataloader",
        batch_size=max(1, pictures // (model.recipe.frames or 1)),
        batches=2 * threads,
        threads=threads,
        device=device,
        data=DATA,
    )
