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
        from zoo.workloads.catalogue import Loading

        pipeline, loader, threads, batch, device = parameters
        if loader == "dataloader" and device != "cpu":
            raise Lacking("paddle.io.DataLoader decodes on the CPU only")
        model, size = ("tsm", batch // 8) if pipeline == "video" else ("resnet50", batch)
        name = "dali" if loader == "dali" else "pillow-dataloader"
        return Loading(card(model), "training" in pipeline, name, size, 2 * threads, threads, device, DATA)

    def setup(self, *parameters: Any) -> None:
        self.prepare(*parameters)

    def time_sample(self, *parameters: Any) -> None:
        self.workload.step()
