"""From the files of a PIR export to those of a legacy one."""

import shutil
from pathlib import Path

from checkpoints.exports import NAMES
from checkpoints.formats.finding import files_in
from checkpoints.formats.inference import read_inference
from serving.programs import ProgramFiles, read_back
from zoo.core.modes import start_paddle, static_graph
from zoo.deployment.legacy.pir import read_operations
from zoo.deployment.legacy.translation import Translation


def write_as_legacy(files: ProgramFiles, folder: Path) -> None:
    """Write a PIR program's computation as model.pdmodel and model.pdiparams. Call it in a legacy-mode worker.

    Inputs and outputs keep their order, names and open dimensions. Nothing here compares the two programs' answers.

    Raises:
        ZooError: The program has control flow, or an operator that the table lacks.
    """
    paddle = start_paddle("legacy")
    files.verify_weights()
    parameters = read_inference(files.path.name, files_in(files.path.parent)).tensors
    scope, program = paddle.static.Scope(), paddle.static.Program()
    with static_graph(scope, program):
        translation = Translation(read_operations(files.path.read_bytes()), parameters, program)
        for name, array in translation.block.stored.items():
            scope.var(name).get_tensor().set(array, paddle.CPUPlace())
        paddle.static.save_inference_model(
            str(folder / "model"),
            translation.inputs,
            translation.outputs,
            paddle.static.Executor(paddle.CPUPlace()),
            program=program,
        )
    if (names := files.path.with_name(NAMES)).exists():
        shutil.copyfile(names, folder / NAMES)
    read_back(folder)
