"""Loading a program as the backend will, before it takes the place of a version that works."""

from pathlib import Path

from checkpoints.card import Card
from checkpoints.errors import ZooError
from serving.model import Model
from serving.paddle_import import import_paddle
from serving.programs import find_program
from serving.signature import completed
from zoo.deployment.precision_settings import Config, with_precision
from zoo.runtime.workers import Worker

_FILES_OF_THE_REPOSITORY = ("model_warmup", "default_model_filename")


def fault_of_bfloat16(card: Card, program: Path, config: Config) -> str | None:
    """Why the backend would load it in float32, which can do without oneDNN, but not in bfloat16, which cannot.

    None also where this processor cannot tell, since the repository may be for another.
    """
    if not import_paddle().base.core.supports_bfloat16():
        return None
    fault = load_fault(program, config)
    return fault if fault and not load_fault(program, with_precision(config, "float32", card)) else None


def load_fault(program: Path, config: Config) -> str | None:
    """Why the backend would not load it."""
    try:
        with Worker() as worker:
            worker.call(_load, program, config)
    except ZooError as error:
        return str(error)
    return None


def _load(program: Path, config: Config) -> None:
    alone = {key: value for key, value in config.items() if key not in _FILES_OF_THE_REPOSITORY}
    Model(program, completed(alone, find_program(program).program))
