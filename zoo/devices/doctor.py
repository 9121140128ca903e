"""`zoo doctor`: the machine, and on request its operators and its models."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from checkpoints.card import Card, card_names, load_card
from checkpoints.errors import ZooError, some
from checkpoints.progress import Progress, silent
from zoo.devices.machine import Part, examine

if TYPE_CHECKING:
    from zoo.devices.conformance import Cell
    from zoo.devices.support import Support

_USED = ("float32", "float16")
_BAD = ("wrong", "failed", "crashed")


@dataclass(frozen=True)
class Examination:
    verdict: str
    reason: str
    parts: list[Part]
    ops: "list[Cell]"
    models: "list[Support]"
    pages: list[Path]
    folder: Path | None

    def tables(self) -> dict[str, list[list[str]]]:
        tables = {"Machine": [["part", "", ""], *([p.name, "ok" if p.ok else "missing", p.detail] for p in self.parts)]}
        if self.ops:
            from zoo.devices.conformance import cell_rows

            odd = {(cell.op, cell.mode, cell.status): cell for cell in reversed(self.ops) if cell.status in _BAD}
            tables["Operators"] = cell_rows(self.ops)
            tables["Why"] = [
                ["operator", "mode", "", ""],
                *([c.label, c.mode, c.status, c.detail[:160]] for c in odd.values()),
            ]
        if self.models:
            tables["Models"] = [["card", *self.models[0].states], *([m.card, *m.states.values()] for m in self.models)]
            tables["Why not"] = [
                ["card", "step", ""],
                *([m.card, *pair] for m in self.models for pair in m.reasons.items()),
            ]
        return tables


def doctor(
    *,
    device: str | None = None,
    ops: bool = False,
    models: bool = False,
    cards: Sequence[str | Path | Card] = (),
    data: str | Path | None = None,
    limit: int | None = None,
    fetch: bool = False,
    out: str | Path | None = None,
    progress: Progress = silent,
) -> Examination:
    """An operator fails the verdict only where it gives wrong numbers in a type that the zoo computes in."""
    if not models and (cards or data or fetch):
        raise ZooError("--card, --data and --fetch need --models")
    if data is not None and not Path(data).exists():
        raise ZooError(f"the data folder or list {data} does not exist")
    records, parts = [load_card(card) for card in cards or card_names()], examine(device)
    problems = [f"{part.name} is missing" for part in parts if not part.ok]
    if not (ops or models):
        return Examination(
            "fail" if problems else "pass", "; ".join(problems) or "all is in place", parts, [], [], [], None
        )
    if lacking := [part for part in parts[:2] if not part.ok]:
        raise ZooError(lacking[0].detail)
    from zoo.devices.conformance import conformance
    from zoo.devices.support import support, write_contribution
    from zoo.evaluation.known_answer import forbid_tf32
    from zoo.reports.folder import choose_folder, write_run

    forbid_tf32()
    folder, chosen, source = (
        choose_folder(out, "doctor"),
        parts[1].detail.partition(";")[0].partition(",")[0],
        Path(data) if data else None,
    )
    cells = conformance(chosen, progress=progress) if ops else []
    states = support(records, chosen, source, limit, fetch, progress) if models else []
    pages = write_contribution(folder, chosen, states, source) if models else []
    problems += list(
        dict.fromkeys(
            f"{cell.op} is wrong in {cell.mode} mode"
            for cell in cells
            if cell.status == "wrong" and cell.dtype in _USED
        )
    )
    problems += [
        f"{model.card}: {step} {state}" for model in states for step, state in model.states.items() if state in _BAD
    ]
    counted = ", ".join(f"{count} cells {status}" for status, count in Counter(cell.status for cell in cells).items())
    counted = counted or "all that was tested works"
    result = Examination("fail" if problems else "pass", some(problems) or counted, parts, cells, states, pages, folder)
    write_run(folder, "doctor", result, {"device": chosen}, None, {"tables": result.tables()})
    return result
