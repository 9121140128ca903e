"""Triton model repositories: models, version folders and config.pbtxt."""

from pathlib import Path
from typing import Any

from google.protobuf import json_format, text_format

from checkpoints.atomic import write_text
from serving.errors import ServingError
from serving.options import Config

CONFIG = "config.pbtxt"
MAX_CONFIG_BYTES = 1 << 20


def model_folders(repository: Path) -> list[Path]:
    if not repository.is_dir():
        raise ServingError(f"the model repository {repository} is not a folder")
    return sorted(folder for folder in repository.iterdir() if folder.is_dir() and not folder.name.startswith("."))


def require_models(repository: Path) -> list[Path]:
    folders = model_folders(repository)
    if (repository / CONFIG).exists():
        raise ServingError(f"{repository} is one model's folder: the repository is the folder above it")
    if not folders:
        raise ServingError(f"the model repository {repository} has no models: `zoo export` adds one")
    return folders


def versions(model_folder: Path) -> list[int]:
    folders = model_folder.iterdir() if model_folder.is_dir() else []
    return sorted(int(folder.name) for folder in folders if folder.is_dir() and folder.name.isdecimal())


def served_versions(model_folder: Path, config: Config) -> list[int]:
    available = versions(model_folder)
    policy = config.get("version_policy", {})
    if "specific" in policy:
        wanted = [int(version) for version in policy["specific"].get("versions", [])]
        return [version for version in available if version in wanted]
    if "all" in policy:
        return available
    count = policy.get("latest", {}).get("num_versions", 1)
    return available[-count:]


def read_config(model_folder: Path) -> dict[str, Any]:
    from tritonclient.grpc.model_config_pb2 import ModelConfig

    file = model_folder / CONFIG
    if not file.is_file():
        raise ServingError(f'{file} does not exist; it may be as short as: backend: "paddle"')
    if file.stat().st_size > MAX_CONFIG_BYTES:
        raise ServingError(f"{file} is larger than {MAX_CONFIG_BYTES >> 20} MiB, the limit")
    content = file.read_bytes()
    if content.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")):
        raise ServingError(f"{file} starts with a byte-order mark, which Triton refuses: save it as plain UTF-8")
    try:
        message = text_format.Parse(content.decode(errors="replace"), ModelConfig())
    except (text_format.ParseError, RecursionError, ValueError) as error:
        raise ServingError(f"{file} is not a valid model configuration: {str(error)[:300]}") from None
    return dict(json_format.MessageToDict(message, preserving_proto_field_name=True))


def write_config(model_folder: Path, config: Config) -> None:
    from tritonclient.grpc.model_config_pb2 import ModelConfig

    message = json_format.ParseDict(dict(config), ModelConfig())
    write_text(model_folder / CONFIG, text_format.MessageToString(message, use_short_repeated_primitives=True))
