"""The arguments and options that mean the same in every command."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

DEFAULT_CARD = "resnet50.a1_in1k"

DEVICE_HELP = "cpu, gpu:N, or any other that `zoo doctor` lists."
PADDLE_HELP = "A Paddle version, a requirement (paddlepaddle-gpu==3.3.0), a wheel, or `current`."

Name = Annotated[str, Argument(metavar="NAME", help="A card from `zoo list`, your own, or an export's folder or tar.")]
TrustCode = Annotated[bool, Option("--trust-code", help="Run the code that a card names as its factory.")]
Inputs = Annotated[
    Path | None, Option(help="A .npz or .npy file, for an export that is no classifier.", show_default="generated")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON, and nothing else.")]
Weights = Annotated[Path | None, Option(help="A checkpoint to use in place of the card's download.")]
Device = Annotated[str | None, Option(help=DEVICE_HELP, show_default="a GPU if there is one")]
Threads = Annotated[int | None, Option(help="CPU threads.", show_default="all cores")]
BatchSize = Annotated[int | None, Option(help="Samples per batch.", show_default="by device and model")]
Loader = Annotated[str, Option(help="dali, or reference: the recipe to the pixel, with Pillow or OpenCV.")]
Runner = Annotated[str, Option(help="inference, eager, legacy, pir, or a Triton: http://HOST:PORT, grpc://HOST:PORT.")]
Calibration = Annotated[
    Path | None, Option(help="Files to calibrate INT8 on. A folder needs no labels.", show_default="a part of --data")
]
Out = Annotated[Path | None, Option(help="The run folder.", show_default="a new one under runs/")]
Labels = Annotated[Path | None, Option(help="The list of labels, where it lies apart from the --data folder.")]
Classes = Annotated[Path | None, Option(help="A file that says which class each number stands for.")]
Numbering = Annotated[str, Option(help="How labels count: auto, zero-based, one-based, devkit, or names.")]
Encoding = Annotated[str | None, Option(help="That of the list and the class file.", show_default="detected")]
Columns = Annotated[
    str | None, Option(metavar="FILE,LABEL", help="The list's columns of files and labels, by heading or from 1.")
]
Split = Annotated[
    str | None, Option(metavar="NAME,...", help="The data's splits to read, or all.", show_default="the job's own")
]
DryRun = Annotated[bool, Option("--dry-run", help="Only show how the data would be read.")]
Junit = Annotated[Path | None, Option(metavar="FILE", help="Also write the verdict as JUnit XML.")]
Markdown = Annotated[Path | None, Option(metavar="FILE", help="Also write the verdict as Markdown.")]
Expect = Annotated[float | None, Option(help="The top-1 accuracy to expect, as a fraction.")]
Margin = Annotated[float, Option(help="The loss of top-1 accuracy to accept, as a fraction.")]
Limit = Annotated[int | None, Option(help="Score only a fixed random subset of this size.")]
Index = Annotated[str | None, Option(help="A package index or a folder of wheels, to search first.")]
CardsToCheck = Annotated[list[str] | None, Option(help="A card to check; repeatable.", show_default=DEFAULT_CARD)]
ModelsToCheck = Annotated[list[Path] | None, Option(help="Your own export or model repository; repeatable.")]
SlowdownToAccept = Annotated[float, Option(help="The loss of speed to accept, as a fraction.")]
SpeedBudget = Annotated[float, Option(help="The seconds to spend on deciding each speed.", min=0)]
Port = Annotated[int, Option(help="0 takes any free port.")]
DATA_HELP = "A folder of class folders, a list of files and their labels, or tar or parquet files."


def trust(trust_code: bool, names: Iterable[str] | None) -> None:
    """What --trust-code does: the factories of these cards may run, and no others."""
    if trust_code:
        from checkpoints.card import load_card

        for name in names or ():
            load_card(name, trust_code=True)
