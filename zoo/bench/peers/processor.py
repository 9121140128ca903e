"""What this processor has for narrow numbers, on which the tuned rows' targets depend."""

from collections.abc import Collection
from pathlib import Path

_VNNI = ("avx_vnni", "avx512_vnni")
_BFLOAT16 = ("avx512_bf16", "amx_bf16")
_FLAGS = ("avx2", "avx512f", *_VNNI, *_BFLOAT16, "amx_int8")


def speed_flags() -> tuple[str, ...]:
    """By the kernel's names."""
    first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0].split()
    return tuple(flag for flag in _FLAGS if flag in first_core)


def has_vnni(flags: Collection[str]) -> bool:
    return any(flag in flags for flag in _VNNI)


def has_bfloat16(flags: Collection[str]) -> bool:
    return any(flag in flags for flag in _BFLOAT16)
