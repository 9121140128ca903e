"""The part `models`: do the user's own exports still give the same outputs?"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from checkpoints.checkpoint import Array, Program
from checkpoints.errors import ZooError
from serving.devices import find_device
from serving.options import Options
from serving.predictor import Predictor
from serving.programs import find_program
from serving.repository import CONFIG, model_folders, versions
from zoo.core.agreement import agreement
from zoo.jobs.upgrade.findings import Finding, from_agreement, from_failure
from zoo.jobs.upgrade.versions import VersionPair
from zoo.runtime.environments import Stack
from zoo.runtime.workers import WorkerError

_OPEN_DIMENSION = 64
_WORKAROUND = 'config.disable_mkldnn(), or in config.pbtxt the parameter onednn = "off"'


def find_exports(path: Path) -> list[Path]:
    """The folders of the programs in an export's folder, a Triton model's, or a whole repository's."""
    if not path.exists():
        raise ZooError(f"the model {path} does not exist")
    folder = path if path.is_dir() else path.parent
    models = [model for model in (folder, *model_folders(folder)) if _is_paddle_model(model) and versions(model)]
    exports = [model / str(versions(model)[-1]) for model in models] or [folder]
    for export in exports:
        find_program(export)  # refuses a folder without one
    return exports


def _is_paddle_model(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and '"paddle"' in (folder / CONFIG).read_text(errors="replace")


def own_model_agrees(pair: VersionPair, folder: Path) -> Iterator[Finding]:
    program = find_program(folder).program
    inputs = _seeded_inputs(program)

    def outputs(stack: Stack, options: Options) -> Array | WorkerError:
        return pair.run(stack, _flat_outputs, folder.absolute(), inputs, pair.device, options)

    old = outputs(pair.old, Options(onednn=True))
    if isinstance(old, WorkerError):
        old = outputs(pair.old, Options(onednn=False))
    ways = {f"{folder} gives the same outputs": Options(onednn=True)}
    if program.kind == "legacy":  # it keeps to the old passes, and meets the new ones once it is exported again
        ways[f"{folder} gives the same outputs through PIR"] = Options(onednn=True, translate=True)
    for check, options in ways.items():
        finding = _compare(check, old, outputs(pair.new, options))
        if finding.status == "no-go":
            without_onednn = _compare(check, old, outputs(pair.new, replace(options, onednn=False)))
            if without_onednn.status != "no-go":
                detail = f"{finding.detail}; the fault is in oneDNN. Workaround: {_WORKAROUND}"
                finding = replace(finding, detail=detail)
        yield finding


def _compare(check: str, old: Array | WorkerError, new: Array | WorkerError) -> Finding:
    """A model that the new version cannot run is a no-go, whatever the old one did with it."""
    if isinstance(new, WorkerError):
        return from_failure(check, old=None, new=new)
    if isinstance(old, WorkerError):
        return from_failure(check, old, new)
    return from_agreement(agreement(check, new, old))


def _seeded_inputs(program: Program) -> list[Array]:
    """An open batch size is 1. As integers the values are 0 and 1, which are safe as an index or a mask."""
    random = np.random.default_rng(0)
    inputs = []
    for spec in program.inputs:
        shape = [size if size >= 0 else _OPEN_DIMENSION for size in spec.shape]
        if shape and spec.shape[0] < 0:
            shape[0] = 1
        inputs.append(random.uniform(0, 2, shape).astype(spec.dtype))
    return inputs


def _flat_outputs(folder: Path, inputs: list[Array], device: str, options: Options) -> Array:
    """In a worker, with none of the backend's falling back."""
    outputs = Predictor(folder, find_device(device), options)(inputs)
    return np.concatenate([np.asarray(output, np.float64).ravel() for output in outputs])
