"""How a data set was read, as the commands with --data show it."""

from typing import TYPE_CHECKING, NoReturn

from typer import Exit

from checkpoints.errors import some
from zoo.cli.terminal import show, show_json, show_notes, show_table
from zoo.data.reading import Reading

if TYPE_CHECKING:
    from zoo.jobs.dry_run import DryRun


def show_reading(reading: Reading | None, title: str = "data") -> None:
    if reading:
        (_, source), *rows = reading.rows()
        show_table([(title, source), *rows])
        show()


def reading_tables(reading: Reading | None) -> list[list[tuple[str, str]]]:
    """For a summary: its table, if there is any."""
    return [reading.rows()] if reading else []


def exit_after_dry_run(result: "DryRun", as_json: bool) -> NoReturn:
    if as_json:
        show_json(result)
        raise Exit
    show_reading(result.reading)
    show_reading(result.held_out_reading, "held out")
    show_notes(result.reading.notes)
    if result.held_out_reading:
        show_notes(f"held-out data: {note}" for note in result.held_out_reading.notes)
    if result.new_classes:
        show_notes([f"the model would get a new classifier for {some(result.new_classes, 10)}"])
    raise Exit
