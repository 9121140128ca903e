"""What a Hugging Face model's own preprocessor makes of pictures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image

from checkpoints.checkpoint import Array


@dataclass(frozen=True)
class Preprocessed:
    inputs: list[Array]
    """One for each picture, with its channels first."""
    settings: dict[str, Any]


def run_preprocessor(location: str, pictures: Sequence[Image.Image]) -> Preprocessed | None:
    """None if the model has no preprocessor, or one that does not take these pictures."""
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    try:
        processor = AutoImageProcessor.from_pretrained(location, trust_remote_code=False, backend="pil")
        inputs = [processor(picture, return_tensors="np")["pixel_values"][0] for picture in pictures]
    except (OSError, ValueError, TypeError, ImportError):
        return None
    return Preprocessed(inputs, processor.to_dict())
