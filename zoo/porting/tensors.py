"""Between PyTorch's tensors and NumPy's arrays. NumPy has no bfloat16 of its own, so that type crosses as its bits."""

from typing import Any

import torch
from torch.utils import _pytree as tree

from checkpoints.checkpoint import Array
from checkpoints.formats.blobs import BFLOAT16


def tensors_in(nested: Any) -> list[Any]:
    return [leaf for leaf in tree.tree_leaves(nested) if isinstance(leaf, torch.Tensor)]


def to_array(tensor: Any) -> Array:
    tensor = tensor.detach().cpu().resolve_conj().contiguous()
    if tensor.dtype == torch.bfloat16:
        bits: Array = tensor.view(torch.uint16).numpy()
        return bits.view(BFLOAT16)
    array: Array = tensor.numpy()
    return array


def to_tensor(array: Array, like: Any) -> Any:
    """A copy of `array`, to take the place of the tensor `like`."""
    if like.dtype == torch.bfloat16:
        return torch.tensor(array.view("uint16")).view(torch.bfloat16)
    return torch.tensor(array)
