"""How many times as fast a backend runs a sample as its reference does."""

import time
from collections.abc import Sequence

from checkpoints.checkpoint import Array
from zoo.core.timing import Timer, Workload, take_turns, typical
from zoo.porting.backends import GraphCompilerBackend
from zoo.runtime.engines import Engine

_BUDGET_SECONDS = 4
_LEAST_ROUNDS = 4
_MOST_ROUNDS = 10
_PAUSE_SECONDS = 0.02


def measure_speedup(
    reference: Engine, candidate: Engine, inputs: Sequence[Array], backend: GraphCompilerBackend
) -> float:
    """In one process, as GraphNet defines it. One round warms both up, out of the same budget."""
    timers = [_timer(reference, inputs, backend), _timer(candidate, inputs, backend)]
    warm_up_seconds = sum(timer() for timer in timers)
    reference_times, candidate_times = take_turns(
        timers,
        _BUDGET_SECONDS - warm_up_seconds,
        least_rounds=_LEAST_ROUNDS,
        enough=lambda times: len(times[0]) >= _MOST_ROUNDS,
    )
    return typical(reference_times) / typical(candidate_times)


def _timer(engine: Engine, inputs: Sequence[Array], backend: GraphCompilerBackend) -> Timer:
    def step() -> None:
        engine(*inputs)
        backend.synchronize()

    def after_a_pause() -> float:
        time.sleep(_PAUSE_SECONDS)  # lets the other side's threads fall asleep
        return Workload(step, items=1).time()

    return after_a_pause
