"""The exported program in a folder: its files, its public names, and whether this Paddle can read it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import get_args

from checkpoints.atomic import not_read_back, write_text
from checkpoints.checkpoint import Program, Spec
from checkpoints.errors import ZooError, some
from checkpoints.exports import NAMES
from checkpoints.formats.blobs import Blob
from checkpoints.formats.folder import files_in, programs_in
from checkpoints.formats.inference import inference_files, read_inference
from checkpoints.formats.programs import read_program
from checkpoints.matching import require_weights
from serving.errors import ServingError
from serving.paddle_import import import_paddle
from serving.scores import INPUT, Kind, Scores

NAMES_FORMAT = 2
"""Format 2 added "scores". A file without them is still written as format 1."""


@dataclass(frozen=True)
class ProgramFiles:
    path: Path
    parameters: Path | None
    """None where each parameter has a file of its own, or there are none."""
    program: Program
    """With the public names of its inputs and outputs."""
    scores: Scores | None = None

    def verify(self) -> None:
        """Refuse what would crash Paddle: a format too new for it, or parameters that do not fit."""
        if self.program.kind == "pir" and not reads_pir():
            raise ServingError(
                f"{self.path} is a PIR program, which Paddle {import_paddle().__version__} cannot read: "
                "serve it with Paddle 3, or export it again with this version"
            )
        self.verify_weights()

    def verify_weights(self) -> None:
        if self.program.parameters:
            require_weights(read_inference(self.path.name, files_in(self.path.parent)), str(self.path))


def reads_pir() -> bool:
    return hasattr(import_paddle().inference.Config, "enable_new_ir")  # Paddle 2.6 segfaults on a .json


def find_program(folder: Path, file_name: str = "", pir: bool = True) -> ProgramFiles:
    """Of one export in both formats, the PIR one if `pir`. The inputs and outputs carry their public names."""
    files = files_in(folder)
    names = [name for name in programs_in(files) if name == file_name] or programs_in(files)
    if not names:
        raise ServingError(f"{folder} has no Paddle program (model.pdmodel, model.json or __model__)")
    names = [name for name in names if name.startswith("model.")] or names
    if len({name.rpartition(".")[0] for name in names}) > 1:
        raise ServingError(f"{folder} has several programs ({some(names)}): name one as default_model_filename")
    name = names[0 if pir else -1]
    with files[name].reader() as reader:
        program = read_program(reader)
    combined = inference_files(name, files).combined
    program, scores = with_public_names(program, files.get(NAMES))
    return ProgramFiles(folder / name, folder / combined if combined else None, program, scores)


def read_back(folder: Path) -> None:
    """Refuse an export that was just written and is not whole. Paddle's own writer does not notice a full disk."""
    try:
        find_program(folder).verify_weights()
    except ZooError:
        raise not_read_back(folder) from None


def write_names(folder: Path, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Name a program's tensors by position. Each Paddle version makes up other names for the outputs."""
    write_text(folder / NAMES, json.dumps({"format_version": 1, "inputs": inputs, "outputs": outputs}) + "\n")


def write_scores(folder: Path, scores: Scores) -> None:
    """Give a classifier's program the usual names: `input`, and from its scores `logits` and `probabilities`."""
    names = {"format_version": NAMES_FORMAT, "inputs": [INPUT], "scores": asdict(scores)}
    write_text(folder / NAMES, json.dumps(names) + "\n")


def with_public_names(program: Program, file: Blob | None) -> tuple[Program, Scores | None]:
    """`file` is the names.json beside the program."""

    def rename(specs: tuple[Spec, ...], side: str) -> tuple[Spec, ...]:
        given = names.get(side) or [spec.name for spec in specs]
        if len(set(given)) != len(specs) or not all(isinstance(name, str) for name in given):
            raise ValueError(f"the program has {len(specs)} {side}, and each needs a name of its own")
        return tuple(replace(spec, name=name) for spec, name in zip(specs, given, strict=True))

    if file is None:
        return program, None
    try:
        with file.reader() as reader:
            names = dict(json.loads(reader.read(reader.size)))
        if names.get("format_version", NAMES_FORMAT) > NAMES_FORMAT:
            raise ValueError(f"this release reads up to format {NAMES_FORMAT}")
        scores = Scores(**names["scores"]) if "scores" in names else None
        if scores and scores.kind not in get_args(Kind):
            raise ValueError(f"scores are logits or probabilities, not {scores.kind}")
        outputs = scores.specs(program.outputs) if scores else rename(program.outputs, "outputs")
        return replace(program, inputs=rename(program.inputs, "inputs"), outputs=outputs), scores
    except (ValueError, TypeError, IndexError, RecursionError) as error:
        raise ServingError(f"{file.name} cannot be used: {error}") from None
