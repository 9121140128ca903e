"""Loader or model? A loader that is slower than the model that it feeds is the bottleneck."""

from collections.abc import Iterator
from dataclasses import dataclass

from zoo.bench.history.measurements import Measurement

_LOADER = "loading.Pipeline.time_sample"
_PREDICTOR = "inference.Predictor.time_sample"
_TRAINING_STEP = "training.Step.time_sample"


@dataclass(frozen=True)
class _Chain:
    """A DALI pipeline, and the model that it feeds."""

    name: str
    pipeline: str
    model_benchmark: str
    model: str


_CHAINS = (
    _Chain("ResNet50 training", "image training", _TRAINING_STEP, "resnet50"),
    _Chain("ResNet50 inference", "image evaluation", _PREDICTOR, "resnet50"),
    _Chain("TSM inference", "video", _PREDICTOR, "tsm"),
)


def bottlenecks(version: str, latest: list[Measurement]) -> Iterator[str]:
    """A sentence for each chain of which both ends were measured on `version`."""
    measured = [each for each in latest if each.stack == version and each.state == "measured"]
    for chain in _CHAINS:
        for device, where in (("cpu", ""), ("gpu", " on the GPU")):
            on_device = [each for each in measured if _parameters(each).get("device", "cpu") == device]
            loader = _best_rate(on_device, _LOADER, {"pipeline": chain.pipeline, "loader": "dali"})
            model = _best_rate(on_device, chain.model_benchmark, {"model": chain.model})
            if loader and model:
                yield (
                    f"{version}, {chain.name}{where}: the {'model' if loader > model else 'loader'} is the bottleneck "
                    f"(DALI gives {loader:.3g}/s, the model takes {model:.3g}/s)"
                )


def _best_rate(measurements: list[Measurement], benchmark: str, parameters: dict[str, str]) -> float | None:
    """Items per second, at the best of all the other parameters' values."""
    matching = [
        each
        for each in measurements
        if each.row.benchmark == benchmark and parameters.items() <= _parameters(each).items()
    ]
    return max((1 / each.value for each in matching if each.value), default=None)


def _parameters(measurement: Measurement) -> dict[str, str]:
    return measurement.metric.parameters(measurement.row)
