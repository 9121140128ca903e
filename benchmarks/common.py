"""What all the benchmarks share: the profile, and set-up that checks Paddle, warms up and times per item.

The base class lives with the suite, not in zoo.bench: asv takes the suite from the working tree and the packages from
each commit, and the two sides of a comparison must be timed in the same way.
"""

import json
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

QUICK = os.environ.get("ZOO_BENCH_PROFILE") == "quick"
DATA = Path(os.environ["ZOO_BENCH_DATA"]) if os.environ.get("ZOO_BENCH_DATA") else None
DEVICES = ["cpu", *(["gpu"] if Path("/dev/nvidiactl").exists() else [])]
CORES = len(os.sched_getaffinity(0))
CARDS = {"resnet50": "resnet50.a1_in1k", "tsm": "tsm.k400"}


def by_profile(quick: T, full: T) -> T:
    return quick if QUICK else full


def card(model: str, size: int = 224) -> Any:
    from checkpoints.card import load_card

    published = load_card(CARDS[model])
    sizes = {"crop": size, "resize": published.recipe.resize * size // 224}
    return published.model_copy(update={"recipe": published.recipe.model_copy(update=sizes)})


def start(mode: str = "eager", device: str = "cpu") -> None:
    """Import Paddle, and make sure that it is the one that the results will be filed under."""
    from serving.devices import device_count, parse_device
    from serving.programs import reads_pir
    from zoo.runtime.environments import CURRENT, Stack

    from .measured import modes

    if "paddle" not in sys.modules:
        os.environ.pop(modes.PIR_FLAG, None)
    version = modes.start_paddle(mode).__version__
    wanted = os.environ.get("ZOO_BENCH_PADDLE", CURRENT)
    assert version == "0.0.0" or Stack(wanted).accepts(version), f"this is Paddle {version}, not {wanted}"
    if mode == "pir" and not reads_pir():
        raise Lacking(f"Paddle {version} cannot train in PIR mode")
    if not device_count(parse_device(device).entry):
        raise Lacking(f"Paddle {version} here has no {device}")


class Lacking(NotImplementedError):
    """A named missing capability: the only reason for which a benchmark is skipped."""


class Benchmark:
    """Subclasses give `case`. Timings are seconds per item, since asv takes smaller as better."""

    version = "1"  # raise it when a workload changes: asv's own hash of the source would miss that
    timeout = 900
    number = rounds = 1
    repeat = by_profile((5, 10, 2.0), (10, 30, 20.0))
    warmup_time = 0
    param_names: tuple[str, ...] = ()
    workload: Any = None
    timer: Callable[[], float] = time.perf_counter

    def case(self, *parameters: Any) -> Any:
        raise AssertionError("a benchmark needs a case")

    def prepare(self, *parameters: Any) -> None:
        """asv sets up again before every sample; all but the first time do nothing."""
        if self.workload is not None:
            return
        named = dict(zip(self.param_names, parameters, strict=True))
        resources = ExitStack()
        try:
            start(named.get("mode", "eager"), named.get("device", "cpu"))
            self.workload = self.case(*parameters).open(resources)
            threading._register_atexit(resources.close)  # type: ignore[attr-defined]  # before the thread pools end
            begun = time.perf_counter()
            self.workload.step()
        except Lacking as lack:
            print(f"skipped: {lack}")
            raise
        except NotImplementedError as error:  # asv would take it for a skip
            raise RuntimeError(error) from error
        self.remember("first step", parameters, time.perf_counter() - begun)
        self.timer = lambda: time.perf_counter() / self.workload.items

    @staticmethod
    def is_timed() -> bool:
        """Whether this process runs a time_ benchmark. asv starts one for each, and names it on the command line."""
        return any(".time_" in argument for argument in sys.argv)

    def remember(self, name: str, parameters: tuple[Any, ...], value: float) -> None:
        """For a track_ benchmark of the same class, which runs later in the same folder if it has a setup_cache."""
        self._note(name, parameters).write_text(json.dumps(value))

    def recall(self, name: str, parameters: tuple[Any, ...]) -> float | None:
        note = self._note(name, parameters)
        return float(json.loads(note.read_text())) if note.exists() else None

    def _note(self, name: str, parameters: tuple[Any, ...]) -> Path:
        return Path(f"{type(self).__name__} {name} {parameters}.json")
