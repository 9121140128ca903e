"""One step of a workload under Paddle's profiler: the time and the calls of each operator."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from serving.devices import parse_device
from serving.paddle_import import import_paddle
from zoo.core.timing import Workload

_NANOSECOND = 1e-9


@dataclass(frozen=True)
class OperatorCall:
    name: str
    """As this Paddle's profiler has it, such as "onednn_op.fused_conv2d"."""
    seconds: float
    """Without the operators that ran inside it, as they do in a loop."""


@dataclass(frozen=True)
class StepProfile:
    seconds: float
    calls: list[OperatorCall]


def profile_step(workload: Workload, device: str) -> StepProfile:
    """Run one step. On an NVIDIA GPU an operator's time is that of its kernels, and elsewhere that of the host."""
    profiler = import_paddle().profiler
    on_gpu = parse_device(device).is_cuda
    targets = [profiler.ProfilerTarget.CPU, profiler.ProfilerTarget.GPU] if on_gpu else [profiler.ProfilerTarget.CPU]
    # Without a handler of our own, Paddle writes each trace into the working folder.
    with profiler.Profiler(targets=targets, on_trace_ready=lambda finished: None) as recording:
        seconds = workload.time() * workload.items
    threads = recording.profiler_result.get_data().values()
    return StepProfile(seconds, [call for thread in threads for call in _calls_under(thread, on_gpu)])


def _calls_under(event: Any, on_gpu: bool) -> Iterator[OperatorCall]:
    duration = _kernel_nanoseconds if on_gpu else _host_nanoseconds
    for operator in _nearest_operators(event):
        own_nanoseconds = duration(operator) - sum(map(duration, _nearest_operators(operator)))
        yield OperatorCall(operator.name, own_nanoseconds * _NANOSECOND)
        yield from _calls_under(operator, on_gpu)


def _nearest_operators(event: Any) -> Iterator[Any]:
    """The operators below an event that lie inside no other operator below it."""
    for child in event.children_node:
        if child.type.name == "Operator":
            yield child
        else:
            yield from _nearest_operators(child)


def _host_nanoseconds(event: Any) -> int:
    return int(event.end_ns - event.start_ns)


def _kernel_nanoseconds(event: Any) -> int:
    """Of all that an event, its children and their calls of the CUDA runtime put on the GPU."""
    own = sum(kernel.end_ns - kernel.start_ns for kernel in event.device_node)
    return int(own + sum(map(_kernel_nanoseconds, (*event.children_node, *event.runtime_node))))
