"""Frozen records, and the TOML files in which users write them."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from checkpoints.errors import ZooError
from checkpoints.text import decode

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_TOML_BYTES = 4 << 20


class Record(BaseModel):
    """A frozen record that refuses unknown keys, so that a typo in a file is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


R = TypeVar("R", bound=BaseModel)


def read_toml(path: Path, error: type[ZooError] = ZooError) -> dict[str, Any]:
    if path.stat().st_size > MAX_TOML_BYTES:
        raise error(f"{path} is larger than {MAX_TOML_BYTES >> 20} MiB, the limit for a TOML file")
    text, _ = decode(path.read_bytes(), path, None, error)
    try:
        return dict(tomllib.loads(text))
    except (ValueError, RecursionError) as cause:
        raise error(f"{path} is not valid TOML: {cause}") from None


def parse_record(kind: type[R], fields: dict[str, Any], origin: str, error: type[ZooError] = ZooError) -> R:
    """Validate `fields`, reporting all that is wrong with them on one line."""
    try:
        return kind.model_validate(fields)
    except ValidationError as cause:
        problems = [_describe(problem) for problem in cause.errors()]
        raise error(f"{origin}: {'; '.join(problems[:10])}") from None


def _describe(problem: Mapping[str, Any]) -> str:
    """One of pydantic's errors as "key.subkey: what is wrong"."""
    # A part with brackets names the member of a union type, and is no key of the file.
    where = ".".join(str(part) for part in problem["loc"] if "[" not in str(part))
    what: str = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"]
    what = what.removeprefix("Value error, ")
    return f"{where}: {what}" if where else what
