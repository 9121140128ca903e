"""Results on stdout, everything else on stderr."""

import json
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import NoReturn

import typer

from checkpoints.progress import Progress, Task
from zoo.core.verdicts import Verdict
from zoo.reports.records import plain

BAD_INPUT = 2
_EXIT_CODES: dict[Verdict, int] = {
    "pass": 0,
    "go": 0,
    "measured": 0,
    "fail": 1,
    "no-go": 1,
    "inconclusive": 3,
}
_COLOURS: dict[Verdict, str] = {
    "pass": "green",
    "go": "green",
    "fail": "red",
    "no-go": "red",
    "inconclusive": "yellow",
}
_SECONDS_BETWEEN_LINES = 10
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def keep_stdout_for_results() -> None:
    """Paddle's C++ writes stray lines to descriptor 1. From here on they land on stderr."""
    results = os.fdopen(os.dup(1), "w", buffering=1, encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)
    sys.stdout = results


def show(text: str = "") -> None:
    """A line of the result, on stdout."""
    print(_CONTROL.sub("?", text))


def say(text: str) -> None:
    """Any other line, on stderr."""
    print(_CONTROL.sub("?", text), file=sys.stderr, flush=True)


def show_json(result: object) -> None:
    print(json.dumps(plain(result), indent=2))


def show_table(rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never wrapped or cut, so that names can be copied from them."""
    from rich.cells import cell_len

    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        show("  ".join(c + " " * (width - cell_len(c)) for c, width in zip(row, widths, strict=True)).rstrip())


def show_notes(notes: Iterable[str]) -> None:
    for note in notes:
        show(f"note: {note}")


def show_verdict(verdict: Verdict, reason: str, folder: Path | None) -> None:
    typer.echo(f"\nverdict: {typer.style(verdict, fg=_COLOURS.get(verdict), bold=True)}", nl=False)
    show(f" ({reason})")
    if folder:
        show(f"report:  {folder / 'report.html'}")


def exit_with(verdict: Verdict) -> NoReturn:
    raise typer.Exit(_EXIT_CODES[verdict])


@contextmanager
def working() -> Iterator[Progress]:
    """Run a job with its progress on stderr: bars on a terminal, a line now and then in a log."""
    with redirect_stdout(sys.stderr):
        if not sys.stderr.isatty():
            yield _progress_lines()
            return
        from rich import progress as rich
        from rich.console import Console

        columns = (
            rich.TextColumn("{task.description}", markup=False),
            rich.BarColumn(),
            rich.TaskProgressColumn(),
        )
        with rich.Progress(*columns, rich.TimeRemainingColumn(), console=Console(stderr=True), transient=True) as bars:
            tasks: dict[str, rich.TaskID] = {}

            def report(task: str, done: int, total: int | None) -> None:
                name = _name_of(task)
                if name not in tasks:
                    tasks[name] = bars.add_task(task, total=total)
                bars.update(tasks[name], description=task, completed=done, total=total)

            yield report


def _name_of(task: str) -> str:
    return task.name if isinstance(task, Task) else task


def _progress_lines() -> Progress:
    last: dict[str, float] = {}

    def report(task: str, done: int, total: int | None) -> None:
        name = _name_of(task)
        now = time.monotonic()
        counted = total is not None and total > 1
        if name not in last or now > last[name] + _SECONDS_BETWEEN_LINES or (counted and done == total):
            last[name] = now
            say(f"{task} {done:,}/{total:,}" if counted else task)

    return report
