from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from zoo.cli import options
from zoo.cli.terminal import show, show_json, show_notes, working


def run(
    name: options.Name,
    repository: Annotated[Path, Argument(metavar="REPOSITORY", help="A Triton model repository, new or not.")],
    weights: options.Weights = None,
    device: options.Device = None,
    ensemble: Annotated[bool, Option(help="Also write the models that take encoded files.")] = True,
    precision: Annotated[
        str | None,
        Option(
            help="float32; on a CPU bfloat16 or int8; elsewhere float16 or tensorrt-fp16.",
            show_default="as it is, or float32",
        ),
    ] = None,
    calibration: options.Calibration = None,
    data: Annotated[Path | None, Option(help="Calibrate INT8 on the part that `tune` holds out of this.")] = None,
    labels: options.Labels = None,
    classes: options.Classes = None,
    numbering: options.Numbering = "auto",
    encoding: options.Encoding = None,
    columns: options.Columns = None,
    split: options.Split = None,
    inputs: Annotated[
        Path | None, Option(help="A .npz or .npy file that calibrates INT8 of a model that is no classifier.")
    ] = None,
    trust_code: options.TrustCode = False,
    as_json: options.Json = False,
) -> None:
    """Write a card's model into a Triton model repository."""
    from zoo.jobs.export import export

    with working() as progress:
        options.trust(trust_code, [name])
        result = export(
            name,
            repository,
            weights=weights,
            device=device,
            ensemble=ensemble,
            precision=precision,
            calibration=calibration,
            data=data,
            labels=labels,
            classes=classes,
            numbering=numbering,
            encoding=encoding,
            columns=columns,
            split=split,
            inputs=inputs,
            progress=progress,
        )
    if as_json:
        show_json(result)
    else:
        lower = "" if result.precision == "float32" else f" in {result.precision}"
        show(f"exported {result.model} version {result.version}{lower} to {result.repository}")
        show_notes(result.notes)
