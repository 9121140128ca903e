"""What is sure to keep Triton from loading a model, found without starting it, with the cause and the cure.

`zoo serve`, its reloads and `--check` all start here. Whatever is not certain is left to Triton itself.
"""

import ctypes
import logging
import re
from collections.abc import Iterator
from pathlib import Path

from checkpoints.errors import ZooError, some
from checkpoints.formats.finding import files_in, programs_in
from serving.errors import ServingError
from serving.installation import Installation
from serving.options import Config, read_options
from serving.programs import find_program
from serving.queues import queue_limit
from serving.repository import CONFIG, read_config, require_models, served_versions, steps_of, versions

_BACKEND_OF_PLATFORM = {
    "onnxruntime_onnx": "onnxruntime",
    "pytorch_libtorch": "pytorch",
    "tensorflow_graphdef": "tensorflow",
    "tensorflow_savedmodel": "tensorflow",
    "tensorrt_plan": "tensorrt",
}
_BACKEND_OF_FILE = {
    "model.savedmodel": "tensorflow",
    "model.graphdef": "tensorflow",
    "model.plan": "tensorrt",
    "model.onnx": "onnxruntime",
    "model.xml": "openvino",
    "model.pt": "pytorch",
    "model.py": "python",
}
_UNFIT_FOR_A_NAME = re.compile(r"""[ \t\n;&|()<>$`\\'"]|[^\x00-\x7f]""")
_LOGGER = logging.getLogger("zoo.serving")  # below the logger that --debug turns on


def require_servable(repository: Path, installation: Installation) -> None:
    """Refuse a repository in which any model has one of the `faults`."""
    found = [f"{each.name}: {fault}" for each in require_models(repository) for fault in faults(each, installation)]
    if found:
        raise ServingError(f"{repository} cannot be served: {'; '.join(found)}")


def faults(model_folder: Path, installation: Installation) -> list[str]:
    """Empty does not mean that the model loads."""
    try:
        config = known_config(model_folder)
    except ZooError as error:
        return [str(error)]
    if config is None:
        return []
    found = []
    if config.get("name", model_folder.name) != model_folder.name:
        found.append(f"the configuration is named {config['name']}, and Triton needs its folder's name")
    if not served_versions(model_folder, config):
        return [*found, _no_version(model_folder)]
    if config.get("platform") == "ensemble":
        found += _step_faults(model_folder, config)
    else:
        found += _backend_faults(model_folder, config, installation)
    if any(group.get("kind") == "KIND_GPU" for group in config.get("instance_group", [])) and not _has_gpu_driver():
        found.append(
            "its instance_group asks for KIND_GPU, and this host has no NVIDIA driver: write kind: KIND_CPU, "
            "without gpus"
        )
    return found + list(_label_faults(model_folder, config))


def known_config(model_folder: Path) -> Config | None:
    """Empty where there is no file, since Triton then guesses. None if it has a field that a newer Triton may know."""
    try:
        return read_config(model_folder) if (model_folder / CONFIG).exists() else {}
    except ServingError as error:
        if "has no field named" in str(error) or "has no value named" in str(error):
            return None
        raise


def _has_gpu_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def _no_version(model_folder: Path) -> str:
    if available := versions(model_folder):
        return f"its version_policy serves none of its versions ({some(list(map(str, available)))})"
    if programs := programs_in(files_in(model_folder)):
        return f"there is no version folder to serve: move {programs[0]} and its weights into {model_folder / '1'}"
    return "there is no version folder to serve, such as 1/"


def _step_faults(ensemble: Path, config: Config) -> Iterator[str]:
    for step in steps_of(config):
        name = step.get("model_name", "")
        folder = ensemble.parent / name
        if not folder.is_dir():
            yield f"its step {name} is not in the repository"
            continue
        try:
            step_config = known_config(folder)
        except ZooError:  # that model's own fault
            continue
        served = served_versions(folder, step_config) if step_config is not None else []
        wanted = int(step.get("model_version", 0))
        if served and wanted != -1 and wanted not in served:
            yield (
                f"its step {name} asks for version {wanted}, and that model serves {some(list(map(str, served)))}: "
                "model_version: -1 takes the newest"
            )


def _backend_faults(model_folder: Path, config: Config, installation: Installation) -> Iterator[str]:
    served = [model_folder / str(version) for version in served_versions(model_folder, config)]
    backend = _backend_of(model_folder, config)
    installed = sorted({"paddle", *(Path(place).parts[0] for place in installation.backends)})
    brings_its_own = "runtime" in config or any(
        (folder / f"libtriton_{backend}.so").exists() for folder in (model_folder, *served)
    )
    if backend in ("paddle", "python") and installation.is_embedded:
        yield from _name_faults(model_folder.name)
    if backend == "paddle":
        yield from _option_faults(config, model_folder)
        yield from _program_faults(served, config)
    elif backend == "python":
        yield from _script_faults(served, config)
    elif backend not in installed and not brings_its_own:
        is_paddle_model = bool(programs_in(files_in(served[-1])))
        if backend is None:
            cause = "it names no backend" if (model_folder / CONFIG).exists() else f"it has no {CONFIG}"
            other_cure = f"name the backend in {CONFIG} (this Triton has {', '.join(installed)})"
        else:
            cause = f'it needs the backend "{backend}", and this Triton has only {", ".join(installed)}'
            other_cure = "name a Triton that has it with --tritonserver, or take the model out of the repository"
        paddle_cure = f'it holds a Paddle program, so write backend: "paddle" in its {CONFIG}'
        if "platform" in config:
            paddle_cure += ", and remove the platform"
        yield f"{cause}: {paddle_cure if is_paddle_model else other_cure}"


def _backend_of(model_folder: Path, config: Config) -> str | None:
    """As Triton works it out: from the backend, the platform, the files of a version, or a name like NAME.BACKEND."""
    if "backend" in config:
        return str(config["backend"])
    if "platform" in config:
        return _BACKEND_OF_PLATFORM.get(config["platform"])
    if "default_model_filename" in config:
        return _BACKEND_OF_FILE.get(config["default_model_filename"])
    first_folder = min(folder for folder in model_folder.iterdir() if folder.is_dir())
    by_file = (backend for name, backend in _BACKEND_OF_FILE.items() if (first_folder / name).exists())
    by_name = model_folder.name.partition(".")[2] or None
    return next(by_file, by_name)


def _name_faults(name: str) -> Iterator[str]:
    """The Python backend of Triton 2.51 puts a model's path into a shell command, unquoted, and reads it as ASCII."""
    if special := _UNFIT_FOR_A_NAME.search(name):
        yield f"its name has {special[0]!r}, which the embedded Triton cannot take: rename its folder, in plain ASCII"


def _option_faults(config: Config, model_folder: Path) -> Iterator[str]:
    try:
        read_options(config)
        queue_limit(config, model_folder)
    except ZooError as error:
        yield str(error)


def _program_faults(served: list[Path], config: Config) -> Iterator[str]:
    for folder in served:
        try:
            find_program(folder, config.get("default_model_filename", ""))
        except ZooError as error:
            _LOGGER.debug("%s cannot be served", folder, exc_info=True)
            yield f"version {folder.name}: {error}"


def _script_faults(served: list[Path], config: Config) -> Iterator[str]:
    if "platform" in config:  # the Python backend has scripts of its own for some platforms
        return
    script = config.get("default_model_filename", "model.py")
    for folder in served:
        if not (folder / script).exists():
            cure = ': for its Paddle program, write backend: "paddle"' if programs_in(files_in(folder)) else ""
            yield f"version {folder.name}: the Python backend needs {folder / script}, which does not exist{cure}"


def _label_faults(model_folder: Path, config: Config) -> Iterator[str]:
    for name in dict.fromkeys(output.get("label_filename") for output in config.get("output", [])):
        file = Path(f"{model_folder}/{name}")  # as Triton joins them, also if the name starts with a slash
        if name and not file.exists():
            yield f"its label_filename {name} is not beside its {CONFIG}: put it there, or remove that line"
