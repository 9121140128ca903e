"""Loading a program as the backend will, before it takes the place of a version that works."""

from pathlib import Path

from checkpoints.errors import ZooError
from serving.model import Model
from serving.options import Config
from serving.programs import find_program
from serving.signature import completed
from zoo.runtime.workers import Worker

_FILES_OF_THE_REPOSITORY = ("model_warmup", "default_model_filename")


def fails_in_bfloat16(program: Path, config: Config) -> str | None:
    """Why the backend would not load it. In float32 it can do without oneDNN, and in bfloat16 it cannot."""
    try:
        with Worker() as worker:
            worker.call(_load, program, config)
    except ZooError as error:
        return str(error)
    return None


def _load(program: Path, config: Config) -> None:
    alone = {key: value for key, value in config.items() if key not in _FILES_OF_THE_REPOSITORY}
    Model(program, completed(alone, find_program(program).program))
