from typing import Any

from .common import CORES, DATA, DEVICES, Benchmark, Lacking, by_profile, card


class Pipeline(Benchmark):
    """From files to Paddle tensors, through DALI and through paddle.io.DataLoader."""

    param_names = ("pipeline", "loader", "threads", "batch", "device")
    params = (
        ["image evaluation", "image training", "video"],
        ["dali", "dataloader"],
        by_profile([CORES], sorted({1, max(1, CORES // 2), CORES})),
        by_profile([32], [32, 128]),  # pictures, so an eighth as many clips
        DEVICES,
    )

    def case(self, *parameters: Any) -> Any:
        from .measured import workloads

        pipeline, loader, threads, batch, device = parameters
        if loader == "dataloader" and device != "cpu":
            raise Lacking("paddle.io.DataLoader decodes on the CPU only")
        return workloads.Loading(
            card("tsm" if pipeline == "video" else "resnet50"),
            training=pipeline == "image training",
            loader="dali" if loader == "dali" else "pillow-dataloader",
            batch_size=batch // 8 if pipeline == "video" else batch,
            batches=2 * threads,
            threads=threads,
            device=device,
            data=DATA,
        )

    def setup(self, *parameters: Any) -> None:
        self.prepare(*parameters)

    def time_sample(self, *parameters: Any) -> None:
        self.workload.step()
