"""`zoo doctor --ops`: operators forward and backward against NumPy, in every mode, type and layout of a device."""

import pkgutil
import re
from dataclasses import dataclass
from itertools import product

from checkpoints.progress import Progress, silent
from serving.devices import parse_device
from zoo.devices.cells import device_types, run_cell
from zoo.runtime.environments import CURRENT, Stack
from zoo.runtime.workers import WorkerError

TABLE = "zoo.devices.operators:OPERATORS"
_NO_KERNEL = re.compile(
    r"kernel.* (is not registered|not found)|Check data type error|data type of .* must be|does not have kernel",
    re.IGNORECASE,
)
_HERE = Stack(CURRENT)


@dataclass(frozen=True)
class Cell:
    op: str
    variant: str
    mode: str
    """eager, legacy, pir, or the predictor without (inference) and with oneDNN (onednn)."""
    dtype: str
    layout: str
    status: str
    """passed, wrong, failed, crashed, or unsupported: Paddle says that it has no kernel for the type."""
    detail: str

    @property
    def key(self) -> tuple[str, ...]:
        return self.op, self.variant, self.mode, self.dtype, self.layout

    @property
    def label(self) -> str:
        return " ".join(
            word for word in (self.op, self.variant, self.dtype, self.layout) if word not in ("", "float32", "NCHW")
        )


def conformance(
    device: str = "cpu", *, stack: Stack = _HERE, table: str = TABLE, progress: Progress = silent
) -> list[Cell]:
    """`table` names a sequence of operators as module:attribute. A crash costs one cell and a new worker."""
    cases, cells = pkgutil.resolve_name(table), []
    modes = ("eager", "legacy", "pir", "inference", *(["onednn"] if parse_device(device).is_cpu else []))
    dtypes: list[str] = []
    for done, mode in enumerate(modes):
        progress(f"Operators: {mode}", done, len(modes))
        with stack.worker(mode) as worker:
            dtypes = dtypes or worker.call(device_types, device)
            for number, case in enumerate(cases):
                if not case.inference and mode in ("inference", "onednn"):
                    continue
                for dtype, layout in product(dtypes, case.layouts):
                    try:
                        status, detail = worker.call(run_cell, table, number, mode, dtype, layout, device, seconds=120)
                    except WorkerError as error:
                        status = "unsupported" if _NO_KERNEL.search(str(error)) else "failed"
                        status, detail = "crashed" if error.kind in ("crashed", "hung") else status, str(error)
                    cells.append(Cell(case.name, case.variant, mode, dtype, layout, status, detail))
    return cells


def cell_rows(cells: list[Cell]) -> list[list[str]]:
    """A row for each operator and a column for each mode. A mixed result names what did not pass."""
    modes = list(dict.fromkeys(cell.mode for cell in cells))
    grouped: dict[str, dict[str, list[Cell]]] = {}
    for cell in cells:
        grouped.setdefault(f"{cell.op} {cell.variant}".strip(), {}).setdefault(cell.mode, []).append(cell)

    def text(group: list[Cell]) -> str:
        if len({cell.status for cell in group}) < 2:
            return group[0].status if group else "-"
        odd = [cell for cell in group if cell.status != "passed"]
        where = (f"{cell.status} {cell.dtype}{' NHWC' * (cell.layout == 'NHWC')}" for cell in odd)
        return ", ".join([*["passed"] * (len(odd) < len(group)), *where])

    return [
        ["operator", *modes],
        *([name, *(text(found.get(mode, [])) for mode in modes)] for name, found in grouped.items()),
    ]
