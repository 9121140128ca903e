"""Triton model repositories: version folders and config.pbtxt."""

from pathlib import Path
from typing import Any

from google.protobuf import json_format, text_format

from checkpoints.atomic import write_text


def versions(model_folder: Path) -> list[int]:
    folders = model_folder.iterdir() if model_folder.is_dir() else []
    return sorted(int(folder.name) for folder in folders if folder.is_dir() and folder.name.isdecimal())


def write_config(model_folder: Path, config: dict[str, Any]) -> None:
    from tritonclient.grpc.model_config_pb2 import ModelConfig

    message = json_format.ParseDict(config, ModelConfig())
    write_text(
        model_folder / "config.pbtxt",
        text_format.MessageToString(message, use_short_repeated_primitives=True),
    )
