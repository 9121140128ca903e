"""Running a batch's samples, several at once if asked, each in a worker of its own."""

import os
import re
import shutil
import textwrap
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed, wait
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from checkpoints.atomic import replacing
from checkpoints.errors import ZooError
from serving import tf32
from serving.devices import core_count, parse_device
from serving.programs import find_program, read_back
from serving.repository import write_config
from zoo.deployment.repository import placed
from zoo.porting.backends import EXPORT
from zoo.porting.proof import run_sample, time_sample
from zoo.porting.records import write_record
from zoo.porting.samples import SamplePlan, SampleResult, Stage, read_stage, write_stage
from zoo.runtime.workers import Worker, WorkerError

T = TypeVar("T")

_SLEEPING_THREADS = {"KMP_BLOCKTIME": "10"}
"""Idle OpenMP threads sleep after 10 ms, which is within the pause between two timed turns."""
_STAGES = {"eager_fail": "in PyTorch", "compile_fail": "in converting", "runtime_fail": "in Paddle"}
_CAUSE_LENGTH = 100


def run_samples(
    plans: Sequence[SamplePlan], jobs: int, seconds: float, on_start: Callable[[SamplePlan, int], None]
) -> list[SampleResult]:
    """The results, in the order of `plans`. `on_start` hears of each sample, and how many have finished by then."""
    lanes = [_Lane(cores, seconds) for cores in _share_cores(min(jobs, len(plans)))]
    free: SimpleQueue[_Lane] = SimpleQueue()
    for lane in lanes:
        free.put(lane)
    finished: list[SamplePlan] = []

    def run(plan: SamplePlan) -> SampleResult:
        lane = free.get()
        try:
            on_start(plan, len(finished))
            return _port_sample(plan, lane)
        finally:
            finished.append(plan)
            free.put(lane)

    futures = []
    with ThreadPoolExecutor(len(lanes)) as pool:
        try:
            for plan in plans:
                futures.append(pool.submit(run, plan))
            for future in as_completed(futures):
                future.result()
        finally:
            _end_all(futures, lanes)
    return [future.result() for future in futures]


def _end_all(futures: Sequence[Future[SampleResult]], lanes: Sequence["_Lane"]) -> None:
    """After an interruption or an error. A lane is closed again and again, since its worker may only be starting."""
    started = [future for future in futures if not future.cancel()]
    while wait(started, timeout=0.1).not_done:
        for lane in lanes:
            lane.close()


def _share_cores(jobs: int) -> list[list[int] | None]:
    """Each job's own, so that no other disturbs its timing. None is all of them."""
    if jobs <= 1:
        return [None]
    cores = sorted(os.sched_getaffinity(0))[: core_count()]
    if jobs > len(cores):
        return [[cores[job % len(cores)]] for job in range(jobs)]
    return [share.tolist() for share in np.array_split(cores, jobs)]


class _Lane:
    """One of the jobs: it runs one worker at a time, on its cores."""

    def __init__(self, cores: list[int] | None, seconds: float) -> None:
        self._cores = cores
        self._seconds = seconds
        self._worker: Worker | None = None
        self._closed = threading.Event()

    def call(self, function: Callable[[SamplePlan], T], plan: SamplePlan, variables: Mapping[str, str]) -> T:
        with Worker(variables=variables) as worker:
            self._worker = worker
            try:
                if self._cores:
                    worker.call(os.sched_setaffinity, 0, self._cores)
                return worker.call(function, plan, seconds=self._seconds)
            except WorkerError:
                if self._closed.is_set():  # so its death says nothing of the sample
                    raise CancelledError from None
                raise

    def close(self) -> None:
        """From another thread, end the call that is under way."""
        self._closed.set()
        if self._worker:
            self._worker.kill()


def _port_sample(plan: SamplePlan, lane: _Lane) -> SampleResult:
    """Run one sample afresh. Its record comes last, so a sample that has one is complete."""
    export = plan.folder / EXPORT
    shutil.rmtree(plan.triton_model, ignore_errors=True)
    result = _run_in_worker(plan, lane)
    stage = read_stage(plan)
    if stage.export_ran:
        try:
            find_program(export).verify_weights()
        except ZooError as error:  # Paddle ran it, and the backend's own reader would refuse it
            unserved = f"it has no Triton model, since {error}"
            result = replace(result, detail="; ".join(filter(None, [result.detail, unserved])))
        else:
            _write_triton_model(export, plan.triton_model, plan.device, stage.onednn)

    shutil.rmtree(export, ignore_errors=True)
    write_record(plan, result, stage.imported)
    plan.stage_file.unlink()
    return result


def _clear_folder(plan: SamplePlan) -> None:
    write_stage(plan, Stage("eager_fail"))  # for a worker that dies before it writes one; it marks the folder as ours
    for earlier in set(plan.folder.iterdir()) - {plan.stage_file}:
        if earlier.is_dir() and not earlier.is_symlink():
            shutil.rmtree(earlier)
        else:
            earlier.unlink()


def _run_in_worker(plan: SamplePlan, lane: _Lane) -> SampleResult:
    """Outputs are judged with TF32 off and timed with the user's setting, which takes two workers on a GPU."""
    _clear_folder(plan)
    is_timed_apart = parse_device(plan.device).has_tf32
    try:
        result = lane.call(
            partial(run_sample, timed=not is_timed_apart), plan, _SLEEPING_THREADS | {tf32.VARIABLE: "0"}
        )
        if is_timed_apart and result.level is not None:
            result = replace(result, speedup=lane.call(time_sample, plan, _SLEEPING_THREADS))
        return result
    except WorkerError as error:
        stage = read_stage(plan)
        if error.died and stage.is_trying_onednn:
            return _run_in_worker(replace(plan, onednn=False), lane)
        return SampleResult(
            stage.failure,
            name=plan.source.name,
            detail=str(error),
            converted=stage.failure == "runtime_fail",
            causes=(f"{_STAGES[stage.failure]}: {_without_particulars(str(error), plan)}",),
            rescaled=stage.rescaled,
        )


def _without_particulars(message: str, plan: SamplePlan) -> str:
    """Without the sample's path, names and sizes, so that errors of one kind read alike."""
    general = message.replace(plan.source.location, "...").replace(str(plan.folder), "...")
    return textwrap.shorten(re.sub(r"\b\d+\b|\b[Ll]_\w+", "N", general), _CAUSE_LENGTH, placeholder=" ...")


def _write_triton_model(export: Path, target: Path, device: str, onednn: bool) -> None:
    config: dict[str, Any] = {"backend": "paddle"}
    if not onednn:
        config["parameters"] = {"onednn": {"string_value": "off"}}
    with replacing(target) as draft:
        shutil.copytree(export, draft / "1")
        read_back(draft / "1")
        write_config(draft, placed(config, parse_device(device)))
