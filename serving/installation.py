"""Finding a Triton server, and laying out the backend folder that makes `backend: "paddle"` work."""

import importlib.util
import os
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from checkpoints.atomic import write_text
from serving.device_table import FILES_VARIABLE
from serving.errors import MissingPackageError, ServingError

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_STUB = "triton_python_backend_stub"


@dataclass(frozen=True)
class Installation:
    binary: Path
    backends: dict[str, Path]
    """Files and folders to put into the backend folder, by their place in it."""
    libraries: tuple[Path, ...] = ()

    def lay_out(self, folder: Path) -> None:
        for place, source in self.backends.items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                (folder / place).symlink_to(source)
            else:
                shutil.copy(source, folder / place)  # Triton refuses a library that links out of its folder
        install_backend(folder)

    def environment(self) -> dict[str, str]:
        """This process's environment, changed so that Triton's stub starts this very Python."""
        variables = dict(os.environ)
        for name, first in (("PATH", [Path(sys.executable).parent]), ("LD_LIBRARY_PATH", self.libraries)):
            variables[name] = os.pathsep.join(filter(None, [*map(str, first), variables.get(name)]))
        for name in ("PYTHONPATH", FILES_VARIABLE):  # Triton runs in another folder
            if paths := variables.get(name):
                variables[name] = os.pathsep.join(str(Path(p).absolute()) for p in paths.split(os.pathsep) if p)
        return variables


def install_backend(backend_folder: Path) -> Path:
    """Add the backend to a Triton backend folder. It only imports, so upgrading the package upgrades it."""
    file = backend_folder / "paddle" / "model.py"
    write_text(file, model_source("serving.backend"))
    return file


def model_source(module: str) -> str:
    """A model.py that takes its class from `module`. Triton's stub ignores PYTHONPATH, so this applies it."""
    return (
        "import os\nimport sys\n\n"
        'sys.path[:0] = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))\n\n'
        f"from {module} import TritonPythonModel\n"
    )


def find_installation(tritonserver: str | Path | None = None) -> Installation:
    """The server inside the nvidia-pytriton wheel, or the build whose binary is `tritonserver`."""
    if tritonserver is not None:
        return _other_build(tritonserver)
    package = importlib.util.find_spec("pytriton")
    if package is None or package.origin is None:
        raise MissingPackageError("Triton (nvidia-pytriton)")
    site = Path(package.origin).parent.parent
    root = site / "pytriton" / "tritonserver"
    files = [*(root / "backends" / "python").iterdir(), root / "python_backend_stubs" / _PYTHON / _STUB]
    return Installation(
        root / "bin" / "tritonserver",
        {f"python/{file.name}": file for file in files if file.is_file()},
        (site / "nvidia_pytriton.libs", _libpython_folder()),
    )


def _other_build(tritonserver: str | Path) -> Installation:
    executable = shutil.which(tritonserver)
    if executable is None:
        raise ServingError(f"{tritonserver} is not an executable file")
    binary = Path(executable).resolve()
    backends = binary.parent.parent / "backends"
    if not (backends / "python" / _STUB).is_file():
        raise ServingError(f"{binary} has no Python backend: expected {backends / 'python' / _STUB}")
    folders = {folder.name: folder for folder in backends.iterdir() if folder.name != "paddle"}
    return Installation(binary, folders, (_libpython_folder(),))


def _libpython_folder() -> Path:
    name = f"libpython{_PYTHON}.so.1.0"
    folders = [sysconfig.get_config_var("LIBDIR") or "", Path(sys.base_prefix) / "lib"]
    for folder in map(Path, folders):
        if folder.is_absolute() and (folder / name).is_file():
            return folder
    raise ServingError(
        f"Triton needs a Python with a shared library, and {sys.base_prefix} has no {name}: install it "
        f"(Debian: libpython{_PYTHON}), or use a Python built with --enable-shared"
    )
