"""Machines are told apart by their hardware alone: neither a host's name nor its kernel says how fast it is."""

import platform
import re
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from zoo.reports.environment import environment
from zoo.runtime.processes import run_program

_VECTOR_UNITS = {"amx_tile": "AMX", "avx512f": "AVX-512", "avx2": "AVX2"}


@dataclass(frozen=True)
class Hardware:
    """Its fields are stored among asv's own for a machine. The memory is none: what is reported varies by kernel."""

    cpu: str
    num_cpu: str
    arch: str
    cpu_generation: str = ""
    """A virtual machine may give several generations one name. Empty where it was not recorded."""
    gpu: str = ""

    @classmethod
    def from_asv(cls, machine: Mapping[str, object]) -> "Hardware":
        return cls(*(" ".join(str(machine.get(field.name) or "").split()) for field in fields(cls)))

    def as_asv(self, name: str) -> dict[str, str]:
        """What `asv machine` would have asked for. asv starts a new graph when any of it changes."""
        return {"machine": name, "os": "Linux", "ram": "", **asdict(self)}

    def __str__(self) -> str:
        cpu = self.cpu or "an unknown processor"
        parts = [f"{cpu} ({self.cpu_generation})" if self.cpu_generation else cpu]
        parts += [f"{self.num_cpu} cores" if self.num_cpu else "", self.gpu]
        return ", ".join(filter(None, parts))

    @property
    def name(self) -> str:
        """Fit for a folder."""
        return re.sub(r"[^A-Za-z0-9.]+", "-", re.sub(r"\((R|TM)\)", "", str(self))).strip("-")[:150]


def this_hardware() -> Hardware:
    hardware = environment()["hardware"]
    return Hardware(hardware["cpu"], str(hardware["cores"]), platform.machine(), _cpu_generation(), _gpu_names())


def _cpu_generation() -> str:
    """Such as "family 25 model 1, AVX2"."""
    first_core = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    facts = dict(re.findall(r"^(.*?)\s*: (.*)$", first_core, re.MULTILINE))
    flags = facts.get("flags", "").split()
    widest = [name for flag, name in _VECTOR_UNITS.items() if flag in flags][:1]
    return ", ".join([f"family {facts.get('cpu family', '?')} model {facts.get('model', '?')}", *widest])


def _gpu_names() -> str:
    if shutil.which("nvidia-smi") is None:
        return ""
    listed = run_program(["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"])
    return "" if listed.returncode else ", ".join(listed.stdout.strip().splitlines())
