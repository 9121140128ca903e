"""Settings of the process that make Paddle's CPU kernels faster. ZOO_CPU_TUNING=0 leaves them all alone."""

import ctypes
import os
from contextlib import suppress
from pathlib import Path

SWITCH = "ZOO_CPU_TUNING"
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def _is_wanted() -> bool:
    return os.environ.get(SWITCH) != "0"


def choose_mkl_kernels() -> None:
    """Paddle 2.6 to 3.3 ship MKL 2019, which gives AMD processors its SSE kernels unless told to use AVX2."""
    with Path("/proc/cpuinfo").open() as file:
        words = file.read(8000).split()
    if _is_wanted() and {"AuthenticAMD", "avx2", "fma"} <= set(words):
        os.environ.setdefault("MKL_DEBUG_CPU_TYPE", "5")


def keep_freed_memory() -> None:
    """Paddle frees each activation at once, and glibc would hand it back and fault it in again, page by page."""
    if _is_wanted() and not any(name.startswith("MALLOC_") for name in os.environ):
        with suppress(AttributeError):  # not glibc
            ctypes.CDLL(None).mallopt(_M_MMAP_MAX, 0)
            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)  # only the main arena can keep more than 64 MiB
            ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def spin_briefly() -> None:
    """For a served model, before Paddle first computes. Idle threads would spin for 0.2 s on the decoder's cores."""
    if _is_wanted() and "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("KMP_BLOCKTIME", "1")
