"""One sample through one backend, in that sample's own process: same weights and inputs, then levels and speed."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from checkpoints.checkpoint import Spec
from serving.devices import Device, core_count, find_device
from serving.paddle_import import import_paddle
from zoo.porting.backends import BACKENDS, EXPORT, GraphCompilerBackend, Nope, TorchToPaddle
from zoo.porting.cards import write_card
from zoo.porting.judging import Example, judge, judge_port
from zoo.porting.liveliness import deviation_of
from zoo.porting.paddle_samples import write_paddle_sample
from zoo.porting.references import Reference, example_of, load_reference, users_modules, why_too_small
from zoo.porting.samples import SamplePlan, SampleResult, Stage, read_stage, write_stage
from zoo.porting.scores import Status
from zoo.porting.speed import measure_speedup
from zoo.porting.translation import UnsupportedError
from zoo.runtime.engines import Engine


@dataclass(frozen=True)
class _Candidate:
    """What a backend made of the reference's model."""

    backend: GraphCompilerBackend
    run: Engine
    specs: list[Spec]
    port: TorchToPaddle | None
    """The translation and its layer. None for a card, which needs none."""


def run_sample(plan: SamplePlan, timed: bool = True) -> SampleResult:
    """Compile a sample, judge it and time it. If this raises or crashes, the last Stage says how that is counted."""
    device = find_device(plan.device)
    import_paddle().base.core.set_num_threads(core_count())

    write_stage(plan, Stage("eager_fail"))
    try:
        reference = load_reference(plan.source, device)
        write_stage(plan, Stage("eager_fail", rescaled=reference.rescaled))
        _note_imports(plan)
        example = example_of(reference)
    finally:
        _note_imports(plan)
    known = SampleResult(
        "compile_fail",
        name=plan.source.name,
        reference_deviation=deviation_of(example.expected),
        rescaled=reference.rescaled,
    )

    _advance(plan, failure="compile_fail")
    try:
        candidate = _compile(plan, reference, device)
    except UnsupportedError as error:
        return replace(known, detail=str(error), causes=tuple(f"unsupported: {name}" for name in error.names))
    port = candidate.port

    _advance(plan, failure="runtime_fail")
    if port and plan.source.kind == "graphnet":
        write_paddle_sample(port.translation, example.inputs, plan.source.name, plan.graphnet_folder)
    dynamic_batch = any(map(_has_open_batch, candidate.specs))
    examples = [example]
    if port and dynamic_batch:
        examples.append(_with_one_more_row(reference, candidate.specs))

    judged, engine = _judge_candidate(plan, candidate, examples)
    if isinstance(candidate.backend, TorchToPaddle) and judged.status == "passed":
        sample_shape = example.inputs[0].shape[1:] if example.inputs else ()
        write_card(plan.source, reference.model.module, sample_shape, plan.folder / EXPORT, read_stage(plan).onednn)
    if too_small := why_too_small(known.reference_deviation, reference.response):
        judged = SampleResult("too_small", detail=too_small, causes=("the reference is too small to judge",))
    elif port and judged.status not in ("passed", "type_mismatch"):
        judged = _explained(judged, port, engine, examples, plan.level)

    is_timed = timed and judged.level is not None
    return replace(
        known,
        status=judged.status,
        level=judged.level,
        detail=judged.detail,
        why_fixed=reference.model.why_fixed if port else "",
        causes=judged.causes,
        speedup=measure_speedup(reference.run, engine, example.inputs, candidate.backend) if is_timed else None,
        converted=True,
        dynamic_batch=dynamic_batch,
        specialised=reference.model.specialised if port else 0,
    )


def _note_imports(plan: SamplePlan) -> None:
    """Before the model runs, and after: an error or a crash is recorded too, and must not outlive its mend."""
    if plan.source.kind == "factory":
        write_stage(plan, replace(read_stage(plan), imported=users_modules()))


def _advance(plan: SamplePlan, failure: Status) -> None:
    write_stage(plan, replace(read_stage(plan), failure=failure))


def time_sample(plan: SamplePlan) -> float:
    """The speed-up of a sample that another process has judged. It is compiled anew, and its files stay as they are."""
    device = find_device(plan.device)
    import_paddle().base.core.set_num_threads(core_count())
    reference = load_reference(plan.source, device)
    with tempfile.TemporaryDirectory(prefix="zoo-port-") as scratch:
        scratch_plan = replace(plan, out=Path(scratch))
        scratch_plan.folder.mkdir(parents=True)
        candidate = _compile(scratch_plan, reference, device)
        candidate.run(*reference.inputs)  # an engine may load at its first call
        return measure_speedup(reference.run, candidate.run, reference.inputs, candidate.backend)


def _compile(plan: SamplePlan, reference: Reference, device: Device) -> _Candidate:
    if plan.source.kind == "card":
        backend = BACKENDS[plan.backend](device)
        specs = [Spec("input", (-1, *reference.inputs[0].shape[1:]), "float32")]
        return _Candidate(backend, backend(reference.model, specs), specs, port=None)

    port = TorchToPaddle(device, plan.folder)
    if plan.backend == "torch_to_paddle":
        export = port(reference.model)
        return _Candidate(port, export, port.translation.inputs, port)

    backend = BACKENDS[plan.backend](device)
    layer = port.convert(reference.model)
    specs = port.translation.inputs
    return _Candidate(backend, backend(layer, specs), specs, port)


def _has_open_batch(spec: Spec) -> bool:
    return spec.shape[:1] == (-1,)


def _with_one_more_row(reference: Reference, specs: list[Spec]) -> Example:
    """A second batch size, so that one which slipped into the generated source shows."""
    inputs = [
        np.concatenate([array, array[:1]]) if _has_open_batch(spec) else array
        for array, spec in zip(reference.inputs, specs, strict=True)
    ]
    return Example(inputs, reference.run(*inputs))


def _judge_candidate(plan: SamplePlan, candidate: _Candidate, examples: list[Example]) -> tuple[SampleResult, Engine]:
    """The result, and the engine that gave it: an export may have had to do without oneDNN."""
    if not isinstance(candidate.backend, TorchToPaddle):
        return judge(candidate.run, examples, plan.level), candidate.run
    stage = read_stage(plan)
    write_stage(plan, replace(stage, is_trying_onednn=plan.onednn and candidate.backend.device.is_cpu))
    judged = judge_port(candidate.backend, candidate.run, examples, plan.level, plan.onednn)
    write_stage(plan, replace(stage, export_ran=True, onednn=judged.onednn))
    return judged.result, judged.export


def _explained(
    failure: SampleResult, port: TorchToPaddle, engine: Engine, examples: list[Example], level: int
) -> SampleResult:
    """With its cause, found on the first example that the layer fails, or else that `engine` does."""
    from zoo.porting.divergence import explain  # it imports PyTorch

    for runner in (Nope(port.device)(port.layer), engine):
        for example in examples:
            if judge(runner, [example], level).status != "passed":
                divergence = explain(port, example, runner(*example.inputs))
                return replace(failure, detail=divergence.detail, causes=(divergence.cause,))
    return replace(failure, causes=("Paddle gives other outputs each time",))
