from typing import Any

from .base import metric
from .common import CLIPS, DATA, DEVICES, PaddleBenchmark, by_profile, card

MODES = ["eager", "legacy", "pir"]
SIZES = [by_profile(112, 224)]
ONE_OFF_THRESHOLD = 0.5
"""For what happens once in a process: it cannot take turns, so all the machine's drift is in it."""


class Step(PaddleBenchmark):
    """A training step on a batch that is ready in memory."""

    param_names = ("model", "mode", "size", "device")
    params = (by_profile(["resnet50"], ["resnet50", "tsm"]), MODES, SIZES, DEVICES)

    def case(self, *parameters: Any) -> Any:
        from .measured import workloads

        name, mode, size, device = parameters
        model = card(name, size)
        return workloads.TrainingStep(model, batch_size(model, device), device, mode=mode)

    @metric("step", per="images", per_when=CLIPS)
    def time_sample(self, *parameters: Any) -> None:
        self.workload.step()

    @metric("first step", unit="seconds", threshold=ONE_OFF_THRESHOLD)
    def track_first_step(self, *parameters: Any) -> float:
        return self.first_step_seconds


class Epoch(PaddleBenchmark):
    """A short epoch from files, through DALI."""

    param_names = Step.param_names
    params = (by_profile(["tsm"], ["resnet50", "tsm"]), by_profile(["eager"], MODES), SIZES, DEVICES)

    def case(self, *parameters: Any) -> Any:
        from .measured import workloads

        name, mode, size, device = parameters
        model = card(name, size)
        steps = by_profile(2, 8)
        return workloads.TrainingEpoch(model, batch_size(model, device), device, mode=mode, steps=steps, data=DATA)

    @metric("epoch", per="images", per_when=CLIPS)
    def time_sample(self, *parameters: Any) -> None:
        self.workload.step()


def batch_size(model: Any, device: str) -> int:
    pictures = by_profile(4, 8) if device == "cpu" else 64
    frames: int = model.recipe.frames or 1
    return max(1, pictures // frames)
