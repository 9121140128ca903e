"""A model configuration's tensors against a program's: completing them, and checking them."""

import re
from dataclasses import dataclass
from typing import Any

from checkpoints.checkpoint import Program, Spec
from serving.errors import ServingError
from serving.options import Config

DEFAULT_BATCH = 32
QUEUE_LIMIT = 256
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
    batched = takes_batches(config)
    gives_shapes = any(tensor.get("dims") for side in ("input", "output") for tensor in config.get(side, []))
    if not gives_shapes:
        if not batched and _can_batch(program):
            added["max_batch_size"] = DEFAULT_BATCH
            batched = True
        has_scheduler = "dynamic_batching" in config or "sequence_batching" in config
        if batched and not has_scheduler:
            added["dynamic_batching"] = {"default_queue_policy": {"max_queue_size": QUEUE_LIMIT}}
    added["input"] = _missing_tensors(config, "input", program.inputs, batched)
    added["output"] = _missing_tensors(config, "output", program.outputs, batched)
    return added


def takes_batches(config: Config) -> bool:
    """Whether Triton puts a batch dimension before the shapes that the configuration gives."""
    return int(config.get("max_batch_size", 0)) > 0


def _can_batch(program: Program) -> bool:
    return all(len(spec.shape) > 1 and spec.shape[0] < 0 for spec in (*program.inputs, *program.outputs))


def _missing_tensors(config: Config, side: str, specs: tuple[Spec, ...], batched: bool) -> list[dict[str, Any]]:
    """A whole entry for each tensor that the configuration leaves out, or gives without a type or a shape."""
    given = _given_by_place(config, side, specs)
    entries = []
    for place, spec in enumerate(specs):
        if side == "output" and given and place not in given:
            continue  # a configuration that lists outputs serves only those
        tensor = given.get(place, {})
        has_type = tensor.get("data_type", "TYPE_INVALID") != "TYPE_INVALID"
        if has_type and tensor.get("dims"):
            continue
        program_dims = spec.shape[1:] if batched else spec.shape
        entries.append(
            {
                "name": tensor.get("name", spec.name),
                "data_type": tensor["data_type"] if has_type else _type(spec),
                "dims": tensor.get("dims") or list(program_dims) or [1],
            }
        )
    return entries


def completed(config: Config, program: Program) -> dict[str, Any]:
    """The configuration that Triton ends up with."""
    added = completion(config, program)
    whole = dict(config) | added
    for side in ("input", "output"):
        by_name = {tensor["name"]: tensor for tensor in (*config.get(side, []), *added[side])}
        whole[side] = list(by_name.values())
    return whole


def bind(config: Config, side: str, specs: tuple[Spec, ...]) -> list[Port]:
    """The configuration's "input" or "output" tensors, each checked against the program's."""
    given = _given_by_place(config, side, specs)
    batched = takes_batches(config)
    ports = []
    for place, tensor in given.items():
        port = Port(tensor["name"], place, _configured_shape(tensor, batched), specs[place])
        _check_port(port, side, tensor["data_type"], batched)
        ports.append(port)
    absent = [spec.name for place, spec in enumerate(specs) if place not in given]
    if side == "input" and absent:
        raise ServingError(f"the configuration lacks the program's input {', '.join(absent)}")
    return sorted(ports, key=lambda port: port.place)


def _configured_shape(tensor: Config, batched: bool) -> tuple[int, ...]:
    dims = tensor["reshape"].get("shape", []) if "reshape" in tensor else tensor["dims"]
    shape = tuple(int(size) for size in dims)
    return (-1, *shape) if batched else shape


def _check_port(port: Port, side: str, data_type: str, batched: bool) -> None:
    spec = port.spec
    if data_type != _type(spec):
        raise ServingError(f"{side} {port.name} is {data_type} in the configuration, and {_type(spec)} in the program")
    if not _shapes_agree(port.shape, spec.shape):
        how = " (with the batch dimension that max_batch_size adds)" if batched else ""
        raise ServingError(
            f"{side} {port.name} is {list(port.shape)} in the configuration{how}, and {list(spec.shape)} in the program"
        )


def _shapes_agree(configured: tuple[int, ...], in_program: tuple[int, ...]) -> bool:
    """A negative size, on either side, agrees with any."""
    if configured[len(in_program) :] == (1,):  # Triton has no scalars, so a last dimension of 1 may stand for none
        configured = configured[:-1]
    if len(configured) != len(in_program):
        return False
    return all(a == b or a < 0 or b < 0 for a, b in zip(configured, in_program, strict=True))


def _type(spec: Spec) -> str:
    if spec.dtype not in TYPES:
        raise ServingError(f"{spec.name} is {spec.dtype}, for which Triton has no type")
    return TYPES[spec.dtype]


def _given_by_place(config: Config, side: str, specs: tuple[Spec, ...]) -> dict[int, Config]:
    """The configuration's tensors, by their place among the program's."""
    tensors = config.get(side, [])
    names = [tensor["name"] for tensor in tensors]
    program_names = [spec.name for spec in specs]
    by_place = {}
    for position, name in enumerate(names):
        place = None
        if name in program_names:
            place = program_names.index(name)
        elif side == "output":
            place = _place_of_renamed_output(names, position, program_names)
        if place is None:
            raise ServingError(f"the program has no {side} {name!r}: it has {', '.join(program_names)}")
        by_place[place] = tensors[position]
    if len(by_place) < len(tensors):
        raise ServingError(f"the configuration names one {side} twice: {', '.join(names)}")
    return by_place


def _place_of_renamed_output(names: list[str], position: int, program_names: list[str]) -> int | None:
    """An output under a name that another Paddle version made up is found by its number, or by its position."""
    name = names[position]
    numbered = _NUMBERED.fullmatch(name)
    if numbered and int(numbered[1]) < len(program_names):
        return int(numbered[1])
    lists_all = len(names) == len(program_names)
    if lists_all and _MADE_UP.fullmatch(name) and _NUMBERED.fullmatch(program_names[position]):
        return position
    return None
