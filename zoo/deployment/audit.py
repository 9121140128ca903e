"""`zoo serve --check`: load each Paddle model of a repository as the backend would, without a server."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from checkpoints.errors import ZooError
from checkpoints.progress import Progress, silent
from serving.model import Model
from serving.programs import find_program
from serving.repository import read_config, require_models, served_versions
from serving.signature import completed
from zoo.runtime.workers import Worker


@dataclass(frozen=True)
class ModelAudit:
    model: str
    errors: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class Audit:
    verdict: str
    models: list[ModelAudit]


def check_repository(repository: str | Path, *, progress: Progress = silent) -> Audit:
    folders, models = require_models(Path(repository)), []
    for done, folder in enumerate(folders):
        progress("Checking models", done, len(folders))
        models.append(_audit(folder))
    return Audit("fail" if any(model.errors for model in models) else "pass", models)


def _audit(folder: Path) -> ModelAudit:
    try:
        config = read_config(folder)
    except ZooError as error:
        return ModelAudit(folder.name, [str(error)], [])
    errors, warnings, versions = [], [], served_versions(folder, config)
    if config.get("name", folder.name) != folder.name:
        errors.append(f"the configuration is named {config['name']}, and Triton needs its folder's name")
    if not versions:
        errors.append("there is no version folder to serve, such as 1/")
    for step in config.get("ensemble_scheduling", {}).get("step", []):
        if not (folder.parent / step.get("model_name", "")).is_dir():
            errors.append(f"its step {step.get('model_name')} is not in the repository")
    if not {"backend", "platform"} & set(config):
        errors.append('the configuration names no backend: add backend: "paddle"')
    groups = config.get("instance_group") or [{}]
    gpus = dict.fromkeys(group.get("gpus", [0])[0] if group.get("kind") == "KIND_GPU" else None for group in groups)
    for version in versions if config.get("backend") == "paddle" else []:
        for gpu in gpus:
            try:
                with Worker() as worker:  # a crash is a finding, and each device has its own environment
                    warnings += worker.call(_load, folder.absolute() / str(version), config, gpu)
            except ZooError as error:
                errors.append(f"version {version}: {error}")
    return ModelAudit(folder.name, errors, list(dict.fromkeys(warnings)))


def _load(folder: Path, config: dict[str, Any], gpu: int | None) -> list[str]:
    program = find_program(folder, config.get("default_model_filename", "")).program
    return Model(folder, completed(config, program), gpu).warnings
