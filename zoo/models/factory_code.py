"""Finding and calling the function that a card names as its factory."""

import hashlib
import importlib.util
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import paddle
from paddle import nn

from checkpoints.errors import CardError, ZooError
from checkpoints.network import Network
from checkpoints.trust import VISION_MODELS, is_paddles_own, require_trust
from serving.errors import summary


def call_factory(network: Network) -> Any:
    require_trust(network)
    arguments = network.arguments or {}
    if is_paddles_own(network) and arguments.get("pretrained"):
        raise CardError(f"{network.factory}: leave out `pretrained`, since the weights come from the card's [source]")
    with users_code(f"the factory {network.factory}"):
        layer = _find_function(network)(**arguments)
    if not isinstance(layer, nn.Layer):
        raise CardError(f"the factory {network.factory} returned {type(layer).__name__}, and not a paddle.nn.Layer")
    return layer


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """Its exceptions are bad input to the zoo. `--debug` shows their tracebacks."""
    try:
        yield
    except ZooError:
        raise
    except (Exception, SystemExit) as error:
        raise CardError(f"{what} fails: {summary(error)}") from error


def _find_function(network: Network) -> Callable[..., Any]:
    module, _, name = (network.factory or "").rpartition(":")
    if is_paddles_own(network):
        if name not in paddle.vision.models.__all__:
            raise CardError(f"{VISION_MODELS} has no model {name}")
        return getattr(paddle.vision.models, name)  # type: ignore[no-any-return]
    if network.code and str(network.code) not in sys.path:
        sys.path.append(str(network.code))  # last, so that a folder such as checkpoints/ there hides nothing
    if module.endswith(".py"):
        namespace = vars(_import_file((network.code or Path()) / module))
    else:
        namespace = vars(_import_module(module, network.code))
    if not callable(namespace.get(name)):
        raise CardError(f"the factory's module {module} has no function {name}")
    return namespace[name]  # type: ignore[no-any-return]


def _import_file(path: Path) -> Any:
    """As a module, and not as a script: Paddle's exporter looks for the source of a layer's class."""
    if not path.is_file():
        raise CardError(f"the factory's file {path} does not exist")
    name = "zoo_factory_" + hashlib.sha256(bytes(path.resolve())).hexdigest()[:12]
    if name not in sys.modules:
        sys.path.append(str(path.parent))
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _import_module(name: str, folder: Path | None) -> Any:
    importlib.invalidate_caches()
    module = importlib.import_module(name)
    file = Path(module.__file__ or "")
    if folder and not file.absolute().is_relative_to(folder.absolute()):
        raise CardError(
            f"the factory's module {name} is to come from {folder}, and {file} has that name already: "
            f"rename yours, or write the factory as {name.replace('.', '/')}.py:FUNCTION"
        )
    return module
