"""The kinds of device: ours, those of installed packages, and those of the user's own files."""

import os
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from packaging.specifiers import SpecifierSet
from pydantic import Field, field_validator

from checkpoints.records import Record, parse_record, read_toml
from serving.errors import ServingError

ENTRY_POINTS, FILES_VARIABLE = "paddle_zoo.devices", "ZOO_DEVICES"
_FUNCTION = r"^[\w.]+:\w+$"


class DeviceKind(Record):
    name: str = Field(pattern=r"^[a-z][a-z0-9_]*$")
    description: str = "Paddle custom device"
    backend: Literal["cpu", "cuda", "rocm", "xpu", "custom"] = "custom"
    """How Paddle reaches it. A custom device's plug-in registers it under `name`."""
    paddle: str = ">=2.6.2"
    """The Paddle versions that it needs."""
    environment: dict[str, str] = Field(default_factory=dict)
    """Set before Paddle is imported, unless the user has set them."""
    dropped_passes: tuple[str, ...] = ()
    prepare: str | None = Field(None, pattern=_FUNCTION)
    """module:function, called without arguments before a predictor is configured."""
    configure: str | None = Field(None, pattern=_FUNCTION)
    """module:function, called with the predictor's Config and the device's index, last of all."""
    package: str | None = None
    """The distribution of its PaddleCustomDevice plug-in."""
    install: str = "install its PaddleCustomDevice plug-in"
    driver_command: tuple[str, ...] = ()
    """Prints the chip and the driver's version."""

    @field_validator("paddle")
    @classmethod
    def _specifier(cls, text: str) -> str:
        SpecifierSet(text)
        return text


def device_kinds() -> dict[str, DeviceKind]:
    return _read(os.environ.get(FILES_VARIABLE, ""))


@cache
def _read(files: str) -> dict[str, DeviceKind]:
    """A later entry replaces an earlier one of the same name."""
    ours = Path(__file__).with_name("devices.toml")
    tables: list[tuple[str, dict[str, Any]]] = [(str(ours), read_toml(ours))]
    for point in metadata.entry_points(group=ENTRY_POINTS):
        try:
            tables.append((point.value, {point.name: point.load()}))
        except (ImportError, AttributeError) as error:
            raise ServingError(f"the device entry point {point.value} does not load: {error}") from None
    for file in map(Path, filter(None, files.split(os.pathsep))):
        if not file.is_file():
            raise ServingError(f"{FILES_VARIABLE} names {file}, which is not a file")
        tables.append((str(file), read_toml(file, ServingError)))
    kinds = {}
    for origin, table in tables:
        for name, fields in table.items():
            if not isinstance(fields, dict):
                raise ServingError(f"{origin}: {name} is not a table; start each device with a line such as [mychip]")
            kind = parse_record(DeviceKind, fields | {"name": name.lower()}, f"{origin}, [{name}]", ServingError)
            kinds[kind.name] = kind
    return kinds
