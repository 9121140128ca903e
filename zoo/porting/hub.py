"""A transformers model, from Hugging Face or from a folder, with example inputs for it."""

from pathlib import Path
from typing import Any

import torch
from PIL import Image

from checkpoints.errors import ZooError
from serving.errors import summary
from zoo.porting.preprocessors import run_preprocessor

_TRIAL_SIZES = ((640, 480), (480, 640))


def load_from_hub(name: str) -> tuple[Any, dict[str, Any]]:
    """An image classifier with its head, and any other model without. A repository's own code is never run."""
    import transformers

    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except OSError as error:
        if Path(name).exists():
            raise
        raise ZooError(
            f"{name} is no file or folder here, and Hugging Face gave no such model: {summary(error)}"
        ) from None
    config.use_cache = False
    saved_as = config.architectures[0] if config.architectures else ""
    model_class = getattr(transformers, saved_as) if saved_as.endswith("Classification") else transformers.AutoModel
    module = model_class.from_pretrained(name, config=config, dtype=torch.float32).eval()

    torch.manual_seed(0)
    if module.main_input_name == "input_ids":
        return module, _example_text(config)
    if module.main_input_name == "pixel_values":
        return module, _example_images(name, config)
    raise ZooError(
        f"{name} takes {module.main_input_name}: write a module:function that returns it with example inputs"
    )


def _example_text(config: Any) -> dict[str, Any]:
    """Two sequences of 32 tokens. The second ends in padding, so that the mask matters."""
    mask = torch.ones(2, 32, dtype=torch.int64)
    mask[1, 20:] = 0
    return {"input_ids": torch.randint(config.vocab_size, (2, 32)), "attention_mask": mask}


def _example_images(name: str, config: Any) -> dict[str, Any]:
    """Two images of the size that the model's preprocessor gives, or failing that of its configuration's."""
    configured = getattr(config, "image_size", 224)
    size = _preprocessed_size(name) or configured
    height, width = (size, size) if isinstance(size, int) else size
    return {"pixel_values": torch.randn(2, getattr(config, "num_channels", 3), height, width)}


def _preprocessed_size(name: str) -> tuple[int, ...] | None:
    """None without a preprocessor, or if the size depends on the picture."""
    preprocessed = run_preprocessor(name, [Image.new("RGB", size) for size in _TRIAL_SIZES])
    if preprocessed is None:
        return None
    wide, tall = (each.shape[-2:] for each in preprocessed.inputs)
    return wide if wide == tall else None
