"""The built-in architectures. Each module or package here lists its own as ARCHITECTURES, and so adds them."""

import pkgutil
from functools import cache
from importlib import import_module

from checkpoints.blueprint import Architecture

USUAL_WIDTH = 64


@cache
def architectures() -> dict[str, Architecture]:
    families = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {architecture.name: architecture for family in families for architecture in family.ARCHITECTURES}
