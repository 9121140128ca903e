"""The exported program in a folder: its files, its public names, and whether this Paddle can read it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from checkpoints.atomic import not_read_back, write_text
from checkpoints.checkpoint import Program, Spec
from checkpoints.errors import ZooError, some
from checkpoints.formats.folder import files_in, programs_in
from checkpoints.formats.inference import inference_files, read_inference
from checkpoints.formats.programs import read_program
from checkpoints.matching import require_weights
from serving.errors import ServingError
from serving.paddle_import import import_paddle

NAMES, NAMES_FORMAT = "names.json", 1


@dataclass(frozen=True)
class ProgramFiles:
    path: Path
    parameters: Path | None
    """None where each parameter has a file of its own, or there are none."""
    program: Program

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
    return ProgramFiles(folder / name, folder / combined if combined else None, _renamed(program, folder / NAMES))


def read_back(folder: Path) -> None:
    """Refuse an export that was just written and is not whole. Paddle's own writer does not notice a full disk."""
    try:
        find_program(folder).verify_weights()
    except ZooError:
        raise not_read_back(folder) from None


def write_names(folder: Path, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Name a program's tensors by position. Each Paddle version makes up other names for the outputs."""
    write_text(
        folder / NAMES, json.dumps({"format_version": NAMES_FORMAT, "inputs": inputs, "outputs": outputs}) + "\n"
    )


def _renamed(program: Program, file: Path) -> Program:
    def rename(specs: tuple[Spec, ...], side: str) -> tuple[Spec, ...]:
        given = names.get(side) or [spec.name for spec in specs]
        if len(set(given)) != len(specs) or not all(isinstance(name, str) for name in given):
            raise ValueError(f"the program has {len(specs)} {side}, and each needs a name of its own")
        return tuple(replace(spec, name=name) for spec, name in zip(specs, given, strict=True))

    if not file.exists():
        return program
    try:
        names = dict(json.loads(file.read_bytes()))
        if names.get("format_version", NAMES_FORMAT) > NAMES_FORMAT:
            raise ValueError(f"this release reads up to format {NAMES_FORMAT}")
        return replace(program, inputs=rename(program.inputs, "inputs"), outputs=rename(program.outputs, "outputs"))
    except (ValueError, TypeError, RecursionError) as error:
        raise ServingError(f"{file} cannot be used: {error}") from None
