"""Finding the weights in what a pickle held, and setting the rest aside."""

import re
from typing import Any

import numpy as np

from checkpoints.checkpoint import Array, Checkpoint
from checkpoints.errors import some
from checkpoints.formats.blobs import FormatError, damaged, element_count
from checkpoints.formats.unpickle import PickledArray

NAME_TABLE, SPLIT_TABLE = "StructuredToParameterName@@", "UnpackBigParamInfor@@"
MAX_NESTING = 8
_USUAL_KEYS = ("state_dict", "model", "model_state_dict", "model_state", "net", "network", "module", "params")
_NOT_WEIGHTS = re.compile(r"opt|sched|scaler|master_weights|^lr|rng|random", re.IGNORECASE)


def find_weights(content: object, format: str) -> Checkpoint:
    if _tensor(content):
        content = [content]
    if isinstance(content, list | tuple):
        content = {str(place): item for place, item in enumerate(content)}
    aside: list[str] = []
    for _ in range(MAX_NESTING):
        if not isinstance(content, dict):
            break
        nested = [key for key, value in content.items() if _may_hold_weights(key, value)]
        usual = [key for key in _USUAL_KEYS if key in nested]
        if not usual and any(map(_tensor, content.values())):
            return _flat(content, format, aside)
        if not usual and len(nested) > 1:
            raise FormatError(f"holds several state dicts ({some(nested)}): save the one to load by itself")
        if not nested:
            break
        chosen = (usual or nested)[0]
        aside += [str(key) for key in content if key != chosen]
        content = content[chosen]
    else:
        raise FormatError(f"nests its dictionaries more than {MAX_NESTING} deep, the limit")
    raise FormatError("is a pickle, but holds no tensors")


def _tensor(value: object) -> tuple[str | None, Array] | None:
    """A tensor and, where it was saved as a (name, array) pair, its parameter name."""
    name = None
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str):
        name, value = value
    array = value.array if isinstance(value, PickledArray) else value
    return (name, array) if isinstance(array, np.ndarray) and array.dtype.kind not in "SU" else None


def _may_hold_weights(key: object, value: object) -> bool:
    if not isinstance(key, str) or not isinstance(value, dict) or _NOT_WEIGHTS.search(key):
        return False
    return any(_tensor(item) or isinstance(item, dict) for item in value.values())


def _flat(content: dict[Any, Any], format: str, aside: list[str]) -> Checkpoint:
    tensors, names = {}, {}
    for key, value in content.items():
        if found := _tensor(value):
            tensors[str(key)] = found[1]
            if found[0]:
                names[str(key)] = found[0]
        elif key not in (NAME_TABLE, SPLIT_TABLE):
            aside.append(str(key))
    try:
        for key, split in content.get(SPLIT_TABLE, {}).items():
            parts, shape = [tensors.pop(part) for part in split["slices"]], tuple(split["OriginShape"])
            element_count(shape)
            tensors[str(key)] = np.concatenate(parts).reshape(shape)
        table = content.get(NAME_TABLE, {}).items()
        names |= {key: name for key, name in table if key in tensors and isinstance(name, str)}
    except (LookupError, TypeError, ValueError, AttributeError):
        raise damaged("its table of names or of split tensors does not fit its tensors") from None
    return Checkpoint(format, tensors, names, tuple(aside))
