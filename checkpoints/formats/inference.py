"""An inference model: a program, and the files beside it that hold its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass

from checkpoints.checkpoint import Checkpoint, Program, Tensors
from checkpoints.errors import CheckpointError, some
from checkpoints.formats.blobs import Blob
from checkpoints.formats.programs import read_program
from checkpoints.formats.stream import read_stream
from checkpoints.formats.unpickle import unpickle

Files = Mapping[str, Blob]
"""The files of one folder, by name."""


@dataclass(frozen=True)
class InferenceFiles:
    program: str
    combined: str | None
    """None where each parameter has a file of its own, or there are no weights."""


def inference_files(program: str, files: Files) -> InferenceFiles:
    stem, dot, _ = program.rpartition(".")
    names = [f"{stem}.pdiparams"] if dot else ["__params__", "params"]
    return InferenceFiles(program, next((name for name in names if name in files), None))


def read_inference(program_name: str, files: Files) -> Checkpoint:
    """The parameters, each checked against what the program declares. Without any, `tensors` is empty."""
    with files[program_name].reader() as reader:
        program = read_program(reader)
    combined = inference_files(program_name, files).combined
    tensors = _combined(program, files[combined]) if combined else _separate(program, files, files[program_name])
    for spec in program.parameters if tensors else ():
        tensor = tensors[spec.name]
        # Paddle's quantiser declares the type from before, and both it and Paddle 2.5 add or drop dimensions of 1.
        typed = tensor.dtype.name == spec.dtype or {tensor.dtype.name, spec.dtype} == {"int8", "float32"}
        shaped = tensor.squeeze().shape == tuple(size for size in spec.shape if size != 1) or -1 in spec.shape
        if not (typed and shaped):
            raise CheckpointError(
                f"{files[combined or spec.name].name} does not belong to {program_name}: {spec.name} is "
                f"{tensor.dtype.name} {list(tensor.shape)}, and the program wants {spec.dtype} {list(spec.shape)}"
            )
    info = files.get(program_name.rpartition(".")[0] + ".pdiparams.info")
    return Checkpoint("inference", tensors, program=program, structured_names=_structured(info) if info else {})


def _combined(program: Program, blob: Blob) -> Tensors:
    with blob.reader() as reader:
        arrays = read_stream(reader) if reader.size or program.parameters else []
    if len(arrays) != len(program.parameters):
        raise CheckpointError(
            f"{blob.name} is cut short or belongs to another program: "
            f"it holds {len(arrays)} tensors, and the program has {len(program.parameters)}"
        )
    return {spec.name: array for spec, array in zip(program.parameters, arrays, strict=True)}


def _separate(program: Program, files: Files, origin: Blob) -> Tensors:
    missing = [spec.name for spec in program.parameters if spec.name not in files]
    if len(missing) == len(program.parameters):
        return {}
    if missing:
        raise CheckpointError(f"{origin.name} needs parameter files that are not beside it: {some(missing)}")
    tensors = {}
    for spec in program.parameters:
        with files[spec.name].reader() as reader:
            tensors[spec.name] = read_stream(reader)[0]
    return tensors


def _structured(info: Blob) -> dict[str, str]:
    with info.reader() as reader:
        content = unpickle(reader)
    entries = content.items() if isinstance(content, dict) else ()
    names = {name: entry.get("structured_name") for name, entry in entries if isinstance(entry, dict)}
    return {name: key for name, key in names.items() if isinstance(name, str) and isinstance(key, str)}
