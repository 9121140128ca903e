"""An inference export as users have it: a folder, a tar, a Triton model, or what `zoo port` left."""

import hashlib
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from checkpoints.checkpoint import Checkpoint, Program
from checkpoints.errors import CheckpointError, some
from checkpoints.formats import folders_in_archive
from checkpoints.formats.blobs import Blob
from checkpoints.formats.folder import files_in, programs_in
from checkpoints.formats.inference import Files, inference_files, read_inference
from checkpoints.formats.programs import read_program
from checkpoints.formats.sniff import sniff
from checkpoints.matching import require_weights

NAMES = "names.json"
"""Beside a program that the zoo wrote: the public names of its inputs and outputs."""
CONFIG_NAMES = ("inference.yml", "inference.yaml")
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Export:
    path: Path
    """The folder that has the program, or the tar."""
    files: Files
    """The program, and all that lies beside it."""

    @cached_property
    def program(self) -> Program:
        with self.files[programs_in(self.files)[0]].reader() as reader:
            return read_program(reader)

    def read(self) -> Checkpoint:
        """Its parameters, each checked against what the program declares."""
        checkpoint = read_inference(programs_in(self.files)[0], self.files)
        if checkpoint.specs:
            require_weights(checkpoint, str(self.path))
        return checkpoint

    def copy_to(self, folder: Path) -> None:
        """Only what Paddle and the backend read, byte for byte."""
        folder.mkdir(parents=True, exist_ok=True)
        for name in self._names_of_the_model():
            with self.files[name].reader() as reader, (folder / name).open("wb") as copy:
                shutil.copyfileobj(reader.file, copy)

    def digest(self) -> str:
        """Of the model alone, so that it is the same in a tar as in a folder, whatever else lies there."""
        checksum = hashlib.sha256()
        for name in self._names_of_the_model():
            with self.files[name].reader() as reader:
                while chunk := reader.file.read(_CHUNK):
                    checksum.update(chunk)
        return checksum.hexdigest()

    def _names_of_the_model(self) -> list[str]:
        programs = programs_in(self.files)
        combined = inference_files(programs[0], self.files).combined
        parameters = [combined] if combined else [spec.name for spec in self.program.parameters]
        return [name for name in (*programs, *parameters, NAMES) if name in self.files]


def open_export(path: Path) -> Export:
    export = find_export(path)
    if export is None:
        what = "holds no Paddle program (.pdmodel, .json or __model__)" if path.exists() else "does not exist"
        raise CheckpointError(f"{path} {what}")
    return export


def find_export(path: Path) -> Export | None:
    """None if `path` is something else. A file of an export stands for its folder."""
    if path.is_file() and sniff(Blob(str(path), path).head()) == "tar":
        return _in_archive(path)
    folder = program_folder(path)
    return None if folder is None else _with_one_program(folder, files_in(folder))


def program_folder(path: Path) -> Path | None:
    if path.is_file():
        return path.parent if _is_part_of_an_export(path) else None
    if not path.is_dir():  # Paddle's own functions name an export by the prefix of its files
        programs = [Path(f"{path}{suffix}") for suffix in (".json", ".pdmodel")]
        return path.parent if any(file.is_file() and _is_part_of_an_export(file) for file in programs) else None
    if _has_program(path):
        return path
    if versions := [folder for folder in path.iterdir() if folder.name.isdecimal() and _has_program(folder)]:
        return max(versions, key=lambda folder: int(folder.name))
    return _ported_from(path)


def _is_part_of_an_export(file: Path) -> bool:
    if file.suffix != ".pdiparams" and file.name not in CONFIG_NAMES:
        return bool(programs_in({file.name: Blob(str(file), file)}))
    files = files_in(file.parent)
    return any(file.name in (*CONFIG_NAMES, inference_files(program, files).combined) for program in programs_in(files))


def _ported_from(folder: Path) -> Path | None:
    """The export of a run of `zoo port`, of its repository, or of one of its samples."""
    if (folder / "record.json").is_file():
        return program_folder(folder.resolve().parent.parent / "models" / folder.resolve().name)
    repository = folder / "models" if (folder / "models").is_dir() else folder
    models = sorted(config.parent for config in repository.glob("*/config.pbtxt"))
    programs = {model: program for model in models if (program := program_folder(model))}
    if len(programs) > 1:
        raise CheckpointError(f"{folder} holds several models: name one of {some(list(map(str, programs)))}")
    return next(iter(programs.values()), None)


def _has_program(folder: Path) -> bool:
    return folder.is_dir() and bool(programs_in(files_in(folder)))


def _in_archive(path: Path) -> Export | None:
    folders = {name: files for name, files in folders_in_archive(Blob(str(path), path)).items() if programs_in(files)}
    if len(folders) > 1:
        raise CheckpointError(f"{path} holds several exports ({some(list(folders))}): unpack it, and name one")
    return next((_with_one_program(path, files) for files in folders.values()), None)


def _with_one_program(path: Path, files: Files) -> Export:
    """A .json and a .pdmodel of one name are one export."""
    programs = programs_in(files)
    if len({name.rpartition(".")[0] for name in programs}) > 1:
        raise CheckpointError(f"{path} holds several programs ({some(programs)}): give each a folder of its own")
    return Export(path, files)
