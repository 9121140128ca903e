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

    found = inspect(path)
    if as_json:
        show_json(found)
        return
    rows = [
        ("format", found.format),
        ("network", found.network or "not ResNet50 or TSM"),
        ("scheme", found.scheme or "-"),
        ("tensors", f"{len(found.tensors):,} with {found.elements:,} values"),
    ]
    for side, specs in (("input", found.inputs), ("output", found.outputs)):
        rows += [(side, f"{spec.name} {spec.dtype} {list(spec.shape)}") for spec in specs]
    show_table([*rows, *([("set aside", some(found.set_aside))] if found.set_aside else [])])
    show_notes(found.notes)
    show()
    shown = found.tensors if everything else found.tensors[:SHOWN]
    show_table((entry.name, entry.dtype, list(entry.shape), entry.parameter_name or "") for entry in shown)
    if len(shown) < len(found.tensors):
        show(f"and {len(found.tensors) - len(shown):,} more (--all lists them)")
