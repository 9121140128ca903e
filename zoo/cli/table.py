from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from checkpoints.errors import ZooError
from zoo.cli import options
from zoo.cli.terminal import say, show, show_json
from zoo.reports import markdown


def run(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders of `zoo validate` or `zoo check`.")],
    form: Annotated[str, Option("--format", help="markdown or csv.")] = "markdown",
    as_json: options.Json = False,
) -> None:
    """Put runs side by side: accuracy, parameters, input size and speed."""
    if form.lower() not in ("markdown", "csv"):
        raise ZooError(f"unknown format {form!r}: choose markdown or csv")
    from zoo.jobs.table import table
    from zoo.reports.spreadsheets import as_csv

    result = table(runs)
    if as_json:
        show_json(result)
    elif form.lower() == "csv":
        show(as_csv(result.figures()).rstrip("\n"))
        for note in result.notes:
            say(f"note: {note}")
    else:
        show("\n".join([*markdown.table(result.rows()), *markdown.bullets(result.notes)]).rstrip("\n"))
