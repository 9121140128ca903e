from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from zoo.cli import options
from zoo.cli.terminal import say, show, show_json, working

_PATH_HELP = "An export's folder or tar, or a checkpoint. With --record, a card too."
_RECORD_HELP = "Keep some logits of the model, which you trust as it is now, as its known answer."


def run(
    path: Annotated[str, Argument(metavar="PATH", help=_PATH_HELP)],
    out: Annotated[Path | None, Option(metavar="FILE", help="A new file for the card.")] = None,
    record: Annotated[bool, Option("--record", help=_RECORD_HELP)] = False,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Draft a card for your own model, or record its known answer."""
    from zoo.jobs.card import card

    with working() as progress:
        result = card(path, out, record=record, trust_code=trust_code, progress=progress)
    if as_json:
        show_json(result)
        return
    show(f"wrote {result.path}" if result.path else result.text.rstrip("\n"))
    for note in result.notes:
        say(f"note: {note}")
    if result.missing:
        say(f"note: the card is a draft; fill in {', '.join(result.missing)}")
