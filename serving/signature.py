"""A model configuration's tensors against a program's: completing them, and checking them."""

import re
from dataclasses import dataclass
from typing import Any

from checkpoints.checkpoint import Program, Spec
from serving.errors import ServingError
from serving.options import Config

DEFAULT_BATCH, QUEUE_LIMIT = 32, 256
TYPES = {"bool": "TYPE_BOOL", "bfloat16": "TYPE_BF16", "uint8": "TYPE_UINT8"}
TYPES |= {f"float{bits}": f"TYPE_FP{bits}" for bits in (16, 32, 64)}
TYPES |= {f"int{bits}": f"TYPE_INT{bits}" for bits in (8, 16, 32, 64)}
# What Paddle 2 and Paddle 3 call the Nth output, and any other name that Paddle makes up.
_NUMBERED = re.compile(r"(?:fetch_name_|save_infer_model/scale_)(\d+)(?:\.tmp_\d+)?")
_MADE_UP = re.compile(r".*tmp_\d+")


@dataclass(frozen=True)
class Port:
    """A public tensor. Its shape has the batch dimension, if any."""

    name: str
    place: int
    """Among the program's inputs or outputs."""
    shape: tuple[int, ...]
    spec: Spec


def completion(config: Config, program: Program) -> dict[str, Any]:
    """What a configuration leaves out: tensors, and for one that gives no shape at all, batching."""
    added: dict[str, Any] = {}
    batched, specs = int(config.get("max_batch_size", 0)) > 0, (*program.inputs, *program.outputs)
    shaped = any(tensor.get("dims") for side in ("input", "output") for tensor in config.get(side, []))
    if not shaped and not batched and all(len(spec.shape) > 1 and spec.shape[0] < 0 for spec in specs):
        batched, added["max_batch_size"] = True, DEFAULT_BATCH
    if batched and not shaped and not {"dynamic_batching", "sequence_batching"} & set(config):
        added["dynamic_batching"] = {"default_queue_policy": {"max_queue_size": QUEUE_LIMIT}}
    for side, tensors in (("input", program.inputs), ("output", program.outputs)):
        given = config.get(side, [])
        listed = dict(zip(_places(side, [tensor["name"] for tensor in given], tensors), given, strict=True))
        added[side] = []
        for place, spec in enumerate(tensors):
            tensor = listed.get(place, {})
            typed = tensor.get("data_type", "TYPE_INVALID") != "TYPE_INVALID"
            if (tensor or side == "input" or not given) and not (typed and tensor.get("dims")):
                added[side].append(
                    {
                        "name": tensor.get("name", spec.name),
                        "data_type": tensor["data_type"] if typed else _type(spec),
                        "dims": tensor.get("dims") or list(spec.shape[batched:]) or [1],
                    }
                )
    return added


def completed(config: Config, program: Program) -> dict[str, Any]:
    """The configuration that Triton ends up with."""
    whole = dict(config) | (added := completion(config, program))
    for side in ("input", "output"):
        whole[side] = list({tensor["name"]: tensor for tensor in (*config.get(side, []), *added[side])}.values())
    return whole


def bind(config: Config, side: str, specs: tuple[Spec, ...]) -> list[Port]:
    """The configuration's "input" or "output" tensors, each checked against the program's."""
    given, ports = config.get(side, []), []
    batch = (-1,) if int(config.get("max_batch_size", 0)) else ()
    for tensor, place in zip(given, _places(side, [tensor["name"] for tensor in given], specs), strict=True):
        spec, name = specs[place], tensor["name"]
        shape = (*batch, *map(int, tensor["reshape"].get("shape", []) if "reshape" in tensor else tensor["dims"]))
        if tensor["data_type"] != _type(spec):
            raise ServingError(
                f"{side} {name} is {tensor['data_type']} in the configuration, and {_type(spec)} in the program"
            )
        # Triton has no scalars, so a last dimension of 1 may stand for none.
        compared = shape[:-1] if shape[len(spec.shape) :] == (1,) else shape
        if len(compared) != len(spec.shape) or any(
            a != b and min(a, b) >= 0 for a, b in zip(compared, spec.shape, strict=True)
        ):
            how = " (with the batch dimension that max_batch_size adds)" if batch else ""
            raise ServingError(
                f"{side} {name} is {list(shape)} in the configuration{how}, and {list(spec.shape)} in the program"
            )
        ports.append(Port(name, place, shape, spec))
    if side == "input" and (absent := [spec.name for n, spec in enumerate(specs) if n not in {p.place for p in ports}]):
        raise ServingError(f"the configuration lacks the program's input {', '.join(absent)}")
    return sorted(ports, key=lambda port: port.place)


def _type(spec: Spec) -> str:
    if spec.dtype not in TYPES:
        raise ServingError(f"{spec.name} is {spec.dtype}, for which Triton has no type")
    return TYPES[spec.dtype]


def _places(side: str, names: list[str], specs: tuple[Spec, ...]) -> list[int]:
    """By name. An output under a name that another Paddle version made up is found by its position."""
    known, places = [spec.name for spec in specs], []
    for position, name in enumerate(names):
        numbered = _NUMBERED.fullmatch(name)
        if name in known:
            places.append(known.index(name))
        elif side == "output" and numbered and int(numbered[1]) < len(specs):
            places.append(int(numbered[1]))
        elif (
            side == "output"
            and _MADE_UP.fullmatch(name)
            and len(names) == len(specs)
            and _NUMBERED.fullmatch(known[position])
        ):
            places.append(position)
        else:
            raise ServingError(f"the program has no {side} {name!r}: it has {', '.join(known)}")
    if len(set(places)) < len(places):
        raise ServingError(f"the configuration names one {side} twice: {', '.join(names)}")
    return places
