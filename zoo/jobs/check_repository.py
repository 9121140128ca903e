"""`zoo serve --check`: load each Paddle model of a repository as the backend would, without a server."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from checkpoints.errors import ZooError
from checkpoints.progress import Progress, silent
from serving.model import Model
from serving.options import Config
from serving.programs import find_program
from serving.repository import read_config, require_models, served_versions
from serving.signature import completed
from zoo.core.verdicts import Verdict, worst
from zoo.runtime.workers import Worker


@dataclass(frozen=True)
class ModelAudit:
    model: str
    errors: list[str]
    warnings: list[str]

    @property
    def verdict(self) -> Verdict:
        return "fail" if self.errors else "pass"


@dataclass(frozen=True)
class Audit:
    verdict: Verdict
    models: list[ModelAudit]


def check_repository(repository: str | Path, *, progress: Progress = silent) -> Audit:
    """Check that a Triton model repository would serve, without starting a server.

    Each Paddle model is loaded, and run once, in a process of its own.

    Args:
        repository: The repository's folder.
        progress: Hears of each model.

    Returns:
        Each model's errors and warnings. The verdict is "fail" if any has an error.

    Raises:
        ZooError: `repository` is not a folder of models.
    """
    folders = require_models(Path(repository))
    models = []
    for done, folder in enumerate(folders):
        progress("Checking models", done, len(folders))
        models.append(_audit(folder))
    return Audit(worst(model.verdict for model in models), models)


def _audit(folder: Path) -> ModelAudit:
    try:
        config = read_config(folder)
    except ZooError as error:
        return ModelAudit(folder.name, [str(error)], [])
    errors = list(_layout_errors(folder, config))
    warnings = []
    if config.get("backend") == "paddle":
        for version, gpu in product(served_versions(folder, config), _gpus(config)):
            try:
                with Worker() as worker:  # a crash is a finding, and each device has its own environment
                    warnings += worker.call(_load, folder.absolute() / str(version), config, gpu)
            except ZooError as error:
                errors.append(f"version {version}: {error}")
    return ModelAudit(folder.name, errors, list(dict.fromkeys(warnings)))


def _layout_errors(folder: Path, config: Config) -> Iterator[str]:
    """What Triton itself would refuse, whatever the backend."""
    if config.get("name", folder.name) != folder.name:
        yield f"the configuration is named {config['name']}, and Triton needs its folder's name"
    if not served_versions(folder, config):
        yield "there is no version folder to serve, such as 1/"
    for step in config.get("ensemble_scheduling", {}).get("step", []):
        if not (folder.parent / step.get("model_name", "")).is_dir():
            yield f"its step {step.get('model_name')} is not in the repository"
    if "backend" not in config and "platform" not in config:
        yield 'the configuration names no backend: add backend: "paddle"'


def _gpus(config: Config) -> list[int | None]:
    """The first card of each instance group, each once. None stands for the CPU."""
    groups = config.get("instance_group") or [{}]
    gpus = [group.get("gpus", [0])[0] if group.get("kind") == "KIND_GPU" else None for group in groups]
    return list(dict.fromkeys(gpus))


def _load(folder: Path, config: Config, gpu: int | None) -> list[str]:
    program = find_program(folder, config.get("default_model_filename", "")).program
    return Model(folder, completed(config, program), gpu).warnings
