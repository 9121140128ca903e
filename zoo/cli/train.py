from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from checkpoints.errors import ZooError
from zoo.cli import options
from zoo.cli.terminal import exit_with, show_json, show_notes, show_table, show_verdict, working

if TYPE_CHECKING:
    from zoo.jobs.train import Training


def run(
    name: options.Name,
    data: Annotated[Path, Option(help=options.DATA_HELP)],
    out: Annotated[Path, Option(help="The run folder, for last.pdparams, metrics.csv and card.toml.")],
    labels: options.Labels = None,
    val: Annotated[Path | None, Option(help="Held-out data, scored before and after.")] = None,
    recipe: Annotated[Path | None, Option(help="A TOML file of recipe keys; flags override it.")] = None,
    steps: Annotated[int | None, Option(help="In place of --epochs.")] = None,
    epochs: Annotated[float | None, Option(show_default="10")] = None,
    batch_size: options.BatchSize = None,
    learning_rate: Annotated[float | None, Option("--learning-rate", "--lr", show_default="by batch size")] = None,
    size: Annotated[int | None, Option(help="The input's side in pixels.", show_default="the card's")] = None,
    seed: Annotated[int | None, Option(show_default="0")] = None,
    from_scratch: Annotated[bool, Option("--from-scratch", help="Start from random weights.")] = False,
    settings: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any other recipe key.")] = None,
    weights: options.Weights = None,
    mode: Annotated[str, Option(help="eager, legacy or pir.")] = "eager",
    device: options.Device = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint in --out, if it has one.")] = False,
    checkpoint_every: Annotated[int | None, Option(help="In steps.", show_default="every two minutes")] = None,
    as_json: options.Json = False,
) -> None:
    """Fine-tune a card on your classes, or train its network from scratch."""
    from zoo.core.cluster import Cluster
    from zoo.jobs.train import train

    overrides: dict[str, object] = {
        "steps": steps,
        "epochs": epochs,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "size": size,
        "seed": seed,
        "from_scratch": from_scratch or None,  # without the flag, a recipe file decides
    }
    overrides.update(_parse_setting(text) for text in settings or [])
    with working() as progress:
        result = train(
            name,
            data,
            out,
            recipe=recipe,
            settings=overrides,
            labels=labels,
            validation=val,
            weights=weights,
            mode=mode,
            device=device,
            resume=resume,
            checkpoint_every=checkpoint_every,
            progress=progress,
        )
    if not Cluster.from_environment().is_first:
        return
    if as_json:
        show_json(result)
    else:
        _show(result)
    exit_with(result.verdict)


def _parse_setting(text: str) -> tuple[str, object]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ZooError(f"--set takes KEY=VALUE, as in label_smoothing=0, not {text!r}")
    key = key.strip().replace("-", "_")
    if key in ("milestones", "unclipped"):
        return key, value.split(",")
    return key, value


def _show(result: "Training") -> None:
    rows = [("card", str(result.card))]
    if result.loss is not None:
        rows.append(("last loss", f"{result.loss:.4f}"))
    if result.samples_per_second:
        rows.append(("speed", f"{result.samples_per_second:.1f} samples/s, {result.data_wait:.1%} waiting for data"))
    if result.top1_after is not None:
        rows.append(("top-1", f"{result.top1_before:.2%} before, {result.top1_after:.2%} after"))
    show_table(rows)
    show_notes(result.notes)
    show_verdict(result.verdict, result.reason, result.folder)
