"""What `zoo doctor` saw, as rows of text for the terminal and the report. The first row of each is its heading."""

from collections.abc import Sequence

from zoo.conformance.machine import Part
from zoo.conformance.suite import OperatorResult
from zoo.conformance.support import STEPS, Support

Rows = list[list[str]]

FAULTS = ("wrong", "failed", "crashed")
"""The statuses of a cell or a step that ran and did not work."""
_DETAIL_LENGTH = 160


def part_rows(parts: Sequence[Part]) -> Rows:
    rows = [["part", "", ""]]
    for part in parts:
        rows.append([part.name, "ok" if part.ok else "missing", part.detail])
    return rows


def operator_rows(results: Sequence[OperatorResult]) -> Rows:
    """A row for each operator and a column for each mode."""
    modes = list(dict.fromkeys(result.mode for result in results))
    by_operator: dict[str, list[OperatorResult]] = {}
    for result in results:
        name = f"{result.op} {result.variant}".strip()
        by_operator.setdefault(name, []).append(result)

    rows: Rows = [["operator", *modes]]
    for name, of_operator in by_operator.items():
        row = [name]
        for mode in modes:
            row.append(_summarise([result for result in of_operator if result.mode == mode]))
        rows.append(row)
    return rows


def _summarise(results: Sequence[OperatorResult]) -> str:
    """One operator in one mode, over its types and layouts. A mixed result names what did not pass."""
    if not results:
        return "-"
    statuses = {result.status for result in results}
    if len(statuses) == 1:
        return results[0].status
    phrases = ["passed"] if "passed" in statuses else []
    for result in results:
        if result.status != "passed":
            layout = " NHWC" if result.layout == "NHWC" else ""
            phrases.append(f"{result.status} {result.dtype}{layout}")
    return ", ".join(phrases)


def operator_fault_rows(results: Sequence[OperatorResult]) -> Rows:
    """The first example of each fault of an operator in a mode. The last mode comes first."""
    examples = {}
    for result in reversed(results):
        if result.status in FAULTS:
            examples[result.op, result.mode, result.status] = result
    rows = [["operator", "mode", "", ""]]
    for example in examples.values():
        rows.append([example.label, example.mode, example.status, example.detail[:_DETAIL_LENGTH]])
    return rows


def model_rows(models: Sequence[Support]) -> Rows:
    """A row for each card and a column for each step."""
    rows: Rows = [["card", *STEPS]]
    for model in models:
        rows.append([model.card, *(model.states[step] for step in STEPS)])
    return rows


def model_reason_rows(models: Sequence[Support]) -> Rows:
    rows = [["card", "step", ""]]
    for model in models:
        for step, reason in model.reasons.items():
            rows.append([model.card, step, reason])
    return rows
