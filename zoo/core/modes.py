"""Graph modes: eager, or one of Paddle's two static graphs, legacy and PIR.

Paddle reads its choice of static graph once, when it is imported, so a process has only one of the two.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from checkpoints.errors import ZooError
from serving.cpu import keep_freed_memory
from serving.devices import Device
from serving.paddle_import import import_paddle

Mode = Literal["eager", "legacy", "pir"]
MODES = ("eager", "legacy", "pir")
PIR_FLAG = "FLAGS_enable_pir_api"


def start_paddle(mode: str) -> Any:
    """Import Paddle for `mode`, or confirm that the Paddle already imported can run it."""
    if mode not in ("legacy", "pir"):
        return import_paddle()
    if "paddle" not in sys.modules:
        os.environ[PIR_FLAG] = "1" if mode == "pir" else "0"
    paddle = import_paddle()
    if static_mode() != mode:
        raise ZooError(
            f"Paddle {paddle.__version__} is running in {static_mode()} mode, and a process has one mode: "
            f"for {mode}, set {PIR_FLAG}={int(mode == 'pir')} before Paddle is imported"
        )
    return paddle


def use_threads(device: Device, threads: int) -> None:
    """Set this process up for Paddle's own kernels, as eager and static graphs run them."""
    if device.is_cpu:
        keep_freed_memory()
    import_paddle().base.core.set_num_threads(threads)


def static_mode() -> Mode:
    """Which kind of static graph this process builds."""
    return "pir" if import_paddle().get_flags(PIR_FLAG)[PIR_FLAG] else "legacy"


@contextmanager
def static_graph(scope: Any, program: Any, startup: Any = None) -> Iterator[None]:
    """Build or run `program` in a scope of its own, then leave Paddle as it was."""
    paddle = import_paddle()
    with (
        _switched(dynamic=False),
        paddle.static.scope_guard(scope),
        paddle.static.program_guard(program, startup or paddle.static.Program()),
    ):
        yield


@contextmanager
def dynamic_graph() -> Iterator[None]:
    """Compute eagerly, then leave Paddle as it was."""
    with _switched(dynamic=True):
        yield


@contextmanager
def _switched(dynamic: bool) -> Iterator[None]:
    paddle = import_paddle()
    if paddle.in_dynamic_mode() == dynamic:
        yield
        return
    enter, leave = paddle.disable_static, paddle.enable_static
    if not dynamic:
        enter, leave = leave, enter
    enter()
    try:
        yield
    finally:
        leave()
