from typing import Any

from .common import DATA, DEVICES, Benchmark, by_profile, card

MODES = ["eager", "legacy", "pir"]


def _batch(model: str, device: str) -> int:
    pictures = by_profile(4, 8) if device == "cpu" else 64
    frames = 8 if model == "tsm" else 1
    return max(1, pictures // frames)


class Step(Benchmark):
    """A training step on a batch that is ready in memory."""

    param_names = ("model", "mode", "size", "device")
    params = (["resnet50", "tsm"], MODES, [by_profile(112, 224)], DEVICES)

    def setup_cache(self) -> None:
        """Gives the benchmarks of this class one folder."""

    def case(self, *parameters: Any) -> Any:
        from .measured import workloads

        model, mode, size, device = parameters
        return workloads.TrainingStep(card(model, size), _batch(model, device), device, mode=mode)

    def time_sample(self, *parameters: Any) -> None:
        self.workload.step()

    def track_first_step(self, *parameters: Any) -> float | None:
        return self.recall("first step", parameters)

    track_first_step.unit = "seconds"  # type: ignore[attr-defined]

    def setup(self, *parameters: Any) -> None:
        if self.is_timed() or self.recall("first step", parameters) is None:
            self.prepare(*parameters)


class Epoch(Benchmark):
    """A short epoch from files, through DALI."""

    param_names = Step.param_names
    params = (["resnet50", "tsm"], by_profile(["eager"], MODES), [by_profile(112, 224)], DEVICES)
    repeat = by_profile((3, 3, 0.0), (6, 10, 60.0))

    def case(self, *parameters: Any) -> Any:
        from .measured import workloads

        model, mode, size, device = parameters
        return workloads.TrainingEpoch(
            card(model, size), _batch(model, device), device, mode=mode, steps=by_profile(2, 8), data=DATA
        )

    def setup(self, *parameters: Any) -> None:
        self.prepare(*parameters)

    def time_sample(self, *parameters: Any) -> None:
        self.workload.step()
