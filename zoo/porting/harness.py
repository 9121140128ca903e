"""One sample through one backend, in that sample's own process: same weights and inputs, then levels and speed."""

import shutil
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from checkpoints.atomic import replacing, write_text
from checkpoints.card import load_card
from checkpoints.checkpoint import Array, Spec
from checkpoints.errors import ZooError
from serving.devices import Device, core_count, find_device
from serving.errors import summary
from serving.paddle_import import import_paddle
from serving.repository import write_config
from zoo.deployment.export import placed
from zoo.evaluation.known_answer import noise
from zoo.models.loading import load
from zoo.porting.backends import BACKENDS, GraphCompilerBackend, Nope, Runnable, TorchToPaddle
from zoo.porting.scores import LEVELS, Outcome, strictest_level
from zoo.porting.sources import Source

LEAST_DEVIATION = 0.01  # a hundred times the tolerance of t = -4
STAGE, PADDLE_SAMPLES = "stage", "torch_to_paddle_samples"


@dataclass(frozen=True)
class Job:
    source: Source
    backend: str
    device: str
    level: int
    out: Path

    @property
    def folder(self) -> Path:
        return self.out / "samples" / self.source.slug


@dataclass(frozen=True)
class Result(Outcome):
    name: str = ""
    detail: str = ""
    converted: bool = False
    dynamic_batch: bool | None = None
    reference_deviation: float | None = None


def run_sample(job: Job) -> Result:
    """The file `stage` says how an exception or a crash is to be counted."""
    device = find_device(job.device)
    import_paddle().base.core.set_num_threads(core_count())
    write_text(job.folder / STAGE, "eager_fail")
    model, reference, inputs = _reference(job.source, device)
    expected = reference(*inputs)
    floats = [array.astype(np.float64) for array in expected if array.dtype.kind not in "biu" and array.size]
    if not expected or not all(np.isfinite(array).all() for array in floats):
        raise ZooError("the reference's outputs are not finite" if expected else "the model returns no tensors")
    deviation = max((float(array.std() if array.size > 1 else np.abs(array).max()) for array in floats), default=None)
    write_text(job.folder / STAGE, "compile_fail")
    port = None if job.source.kind == "card" else TorchToPaddle(device, job.folder)
    specs = [Spec("input", (-1, *inputs[0].shape[1:]), "float32")] if port is None else []
    if port and job.backend == "torch_to_paddle":
        backend: GraphCompilerBackend = port
    else:
        backend, model = BACKENDS[job.backend](device), port.convert(model) if port else model
    runnable = backend(model, specs or (port.translation.inputs if port and backend is not port else []))
    specs = port.translation.inputs if port else specs
    write_text(job.folder / STAGE, "runtime_fail")
    if port and job.source.kind == "graphnet":
        from zoo.porting.graphnet import write_paddle_sample

        write_paddle_sample(port.translation, inputs, job.source.name, job.out / PADDLE_SAMPLES / job.source.name)
    cases, dynamic = [(inputs, expected)], any(spec.shape[:1] == (-1,) for spec in specs)
    if port and dynamic:  # one row more, so that a batch size that slipped into the source shows
        longer = [np.concatenate([a, a[:1]]) if s.shape[:1] == (-1,) else a for a, s in zip(inputs, specs, strict=True)]
        cases.append((longer, reference(*longer)))
    if port and backend is port:
        result, runnable = _judge_port(job, port, runnable, cases)
    else:
        result = _judge(runnable, cases, job.level)
    if port and result.status != "passed":
        from zoo.porting.divergence import first_differing_node

        node = first_differing_node(port, inputs)
        result = replace(
            result, detail=f"the first node that differs is {node}" if node else "no node of the layer stands out"
        )
    if deviation is not None and deviation < LEAST_DEVIATION:
        result = Result(
            "too_small", detail=f"the reference's deviation is {deviation:.1g}: any tolerance would pass it"
        )
    speedup = _speedup(reference, runnable, inputs, backend) if result.level is not None else None
    return replace(
        result,
        name=job.source.name,
        speedup=speedup,
        converted=True,
        dynamic_batch=dynamic,
        reference_deviation=deviation,
    )


def _reference(source: Source, device: Device) -> tuple[Any, Runnable, list[Array]]:
    """PyTorch is the reference for all but the zoo's own cards, for which it is Paddle's eager mode."""
    if source.kind == "card":
        model = load(source.location, device=str(device))
        return model, Nope(device)(model), [noise(load_card(source.location), 0, 2)]
    import torch

    from zoo.porting.originals import load_original

    torch.set_num_threads(core_count())
    original = load_original(source)
    return original, original, original.inputs


def _judge(runnable: Runnable, cases: Sequence[tuple[list[Array], list[Array]]], wanted: int) -> Result:
    found, expected = (
        [array for inputs, _ in cases for array in runnable(*inputs)],
        [array for _, outputs in cases for array in outputs],
    )
    for status, part in (("shape_mismatch", "shape"), ("type_mismatch", "dtype")):
        ours, theirs = ([str(getattr(array, part)) for array in arrays] for arrays in (found, expected))
        if ours != theirs:
            return Result(status, detail=f"{', '.join(ours)} in place of {', '.join(theirs)}")
    if not all(np.isfinite(array.astype(np.float64)).all() for array in found):
        return Result("not_finite")
    level = strictest_level(found, expected)
    return Result("passed" if level is not None and level <= wanted else "mismatch", level)


def _judge_port(
    job: Job, port: TorchToPaddle, export: Runnable, cases: Sequence[tuple[list[Array], list[Array]]]
) -> tuple[Result, Runnable]:
    """The layer and its export must both be right, so the worse of the two counts."""
    layer, config = _judge(Nope(port.device)(port.layer), cases, job.level), dict[str, Any](backend="paddle")
    try:
        served, fault = _judge(export, cases, job.level), "gives other outputs"
    except Exception as error:  # Paddle maps its C++ errors to many built-in types
        served, fault = (
            Result("runtime_fail"),
            "does not load" if isinstance(error, ZooError) else f"fails ({summary(error)[:100]})",
        )
    if served.status == "runtime_fail" or (served.status != "passed" and layer.status == "passed"):
        export, config["parameters"] = port.predictor(onednn=False), {"onednn": {"string_value": "off"}}
        served = replace(_judge(export, cases, job.level), detail=f"oneDNN is off, since with it the export {fault}")
    shutil.rmtree(target := job.out / "models" / job.source.slug, ignore_errors=True)
    with replacing(target) as draft:
        shutil.copytree(port.folder / "export", draft / "1")
        write_config(draft, placed(config, port.device))
    worse = max(served, layer, key=lambda result: len(LEVELS) if result.level is None else result.level)
    return replace(worse, detail=worse.detail or served.detail), export


def _speedup(reference: Runnable, candidate: Runnable, inputs: list[Array], backend: GraphCompilerBackend) -> float:
    """The ratio of median times, from up to 10 turns each. A pause lets the other side's threads fall asleep."""

    def timed(runnable: Runnable) -> float:
        time.sleep(0.02)
        start = time.perf_counter()
        runnable(*inputs)
        backend.synchronize()
        return time.perf_counter() - start

    deadline, turns = time.monotonic() + 4, [(timed(reference), timed(candidate))]
    while len(turns) <= 3 or (len(turns) <= 10 and time.monotonic() < deadline):
        turns.append((timed(reference), timed(candidate)))
    before, after = (statistics.median(side) for side in zip(*turns[1:], strict=True))
    return float(before / after)
