from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from zoo.cli import options
from zoo.cli.terminal import show, show_json, show_notes, show_table

SHOWN = 20


def run(
    path: Annotated[Path, Argument(metavar="PATH", help="A checkpoint, a folder, an archive or an inference model.")],
    everything: Annotated[bool, Option("--all", help="List every tensor.")] = False,
    as_json: options.Json = False,
) -> None:
    """Say what a Paddle file is, without running any of it."""
    from checkpoints.errors import some
    from checkpoints.inspection import inspect

    inspection = inspect(path)
    if as_json:
        show_json(inspection)
        return
    rows = [
        ("format", inspection.format),
        ("network", inspection.network or "none that is built in"),
        ("scheme", inspection.scheme or "-"),
        ("tensors", f"{len(inspection.tensors):,} with {inspection.elements:,} values"),
    ]
    for side, specs in (("input", inspection.inputs), ("output", inspection.outputs)):
        rows += [(side, f"{spec.name} {spec.dtype} {list(spec.shape)}") for spec in specs]
    if inspection.set_aside:
        rows.append(("set aside", some(inspection.set_aside)))
    show_table(rows)
    show_notes(inspection.notes)
    show()
    shown = inspection.tensors if everything else inspection.tensors[:SHOWN]
    show_table((entry.name, entry.dtype, list(entry.shape), entry.parameter_name or "") for entry in shown)
    if len(shown) < len(inspection.tensors):
        show(f"and {len(inspection.tensors) - len(shown):,} more (--all lists them)")
