from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from zoo.cli import options
from zoo.cli.terminal import show, show_json, show_notes

_SCHEMES = "fluid, vision, paddleclas, paddleclas_2_0, paddlevideo, nvidia, paddlex, timm, huggingface or mmaction2."


def run(
    source: Annotated[Path, Argument(metavar="SRC", help="Anything that `zoo inspect` reads.")],
    destination: Annotated[Path, Argument(metavar="DEST")],
    names: Annotated[str | None, Option(help=_SCHEMES, show_default="as in SRC")] = None,
    format: Annotated[
        str | None, Option(help="pdparams, combined, folder or safetensors.", show_default="by DEST's suffix")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace DEST if it is a file.")] = False,
    as_json: options.Json = False,
) -> None:
    """Convert a checkpoint between containers and naming schemes."""
    from checkpoints.conversion import convert

    result = convert(source, destination, names=names, format=format, overwrite=overwrite)
    if as_json:
        show_json(result)
        return
    scheme = f", {result.scheme} names" if result.scheme else ""
    show(f"wrote {result.tensors:,} tensors to {result.path} ({result.format}{scheme})")
    show_notes(result.notes)
