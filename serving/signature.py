"""A model configuration's tensors against a program's: completing them, and checking them.

Paddle does not enforce the shapes that a program declares. They fill in what a configuration leaves out, and no more.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

from checkpoints.checkpoint import Program, Spec
from serving.errors import ServingError
from serving.lod import offsets_name
from serving.options import Config

DEFAULT_BATCH = 32
QUEUE_LIMIT = 256
TYPES = {"bool": "TYPE_BOOL", "bfloat16": "TYPE_BF16", "uint8": "TYPE_UINT8"}
TYPES |= {f"float{bits}": f"TYPE_FP{bits}" for bits in (16, 32, 64)}
TYPES |= {f"int{bits}": f"TYPE_INT{bits}" for bits in (8, 16, 32, 64)}
# What Paddle 2 and Paddle 3 call the Nth output, and any other name that Paddle makes up.
_NUMBERED = re.compile(r"(?:fetch_name_|save_infer_model/scale_)(\d+)(?:\.tmp_\d+)?")
_MADE_UP = re.compile(r".*tmp_\d+")
_OFFSETS = re.compile(r"(?P<tensor>.+)\.lod(?:[1-9])?")
_OFFSETS_TYPE = "TYPE_INT64"
_READS_OFFSETS = re.compile(r"sequence_(?!mask).*|fusion_seq.*|lod_.*|(fusion_)?(lstmp?|gru)|row_conv")


@dataclass(frozen=True)
class Port:
    """A public tensor. Its shape has the batch dimension, if any."""

    name: str
    place: int
    """Among the program's inputs or outputs."""
    shape: tuple[int, ...]
    spec: Spec
    data_type: str
    offsets: tuple[str, ...] = ()
    """The names of its companion tensors, one for each level of LoD."""

    def as_declared(self) -> "Port":
        """As an unbatched configuration would have it, if that followed the program."""
        return replace(self, shape=self.spec.shape or (1,), offsets=_offsets_names(self.name, self.spec.lod_level))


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
            added["dynamic_batching"] = {}
    added["input"] = _missing_tensors(config, "input", program, batched)
    added["output"] = _missing_tensors(config, "output", program, batched)
    return added


def takes_batches(config: Config) -> bool:
    """Whether Triton puts a batch dimension before the shapes that the configuration gives."""
    return int(config.get("max_batch_size", 0)) > 0


def _can_batch(program: Program) -> bool:
    """The rows of a LoD input are no batch: a request has another number of them than of offsets."""
    if any(spec.lod_level for spec in program.inputs):
        return False
    return all(len(spec.shape) > 1 and spec.shape[0] < 0 for spec in (*program.inputs, *program.outputs))


def _missing_tensors(config: Config, side: str, program: Program, batched: bool) -> list[dict[str, Any]]:
    """A whole entry for each tensor that the configuration leaves out, or gives without a type or a shape.

    Companions come last, so that the program's own tensors keep their positions.
    """
    specs = program.inputs if side == "input" else program.outputs
    given = _given_by_place(config, side, specs)
    listed = {tensor["name"]: tensor for tensor in config.get(side, [])}
    entries = []
    companions = []
    for place, spec in enumerate(specs):
        if side == "output" and given and place not in given:
            continue  # a configuration that lists outputs serves only those
        tensor = given.get(place, {})
        name = tensor.get("name", spec.name)
        listed_levels = len(_listed_offsets(config, side, name, specs))
        if side == "output":
            levels = listed_levels if given else spec.lod_level
        elif batched and _rows_are_the_batch(tensor, spec, program):
            levels = listed_levels
        else:
            levels = listed_levels or spec.lod_level
        is_ragged = batched and side == "input" and levels > 0
        dims = tensor.get("dims") or list(spec.shape[1:] if batched and not is_ragged else spec.shape) or [1]
        ragged = {"allow_ragged_batch": True} if is_ragged else {}
        if not _is_whole(tensor):
            entries.append({"name": name, "data_type": _given_type(tensor) or _type(spec), "dims": dims, **ragged})
        for companion in _offsets_names(name, levels):
            if not _is_whole(listed.get(companion, {})):
                companions.append(_companion_entry(companion, listed.get(companion, {}), side) | ragged)
    return entries + companions


def _rows_are_the_batch(tensor: Config, spec: Spec, program: Program) -> bool:
    """Then no offsets fit beside a batched input. Without dims it is so unless the program reads offsets."""
    if dims := tensor.get("dims"):
        return len(dims) < len(spec.shape)
    return not reads_offsets(program)


def reads_offsets(program: Program) -> bool:
    """Judged by the names of its operators. Only a trial can tell for certain."""
    return any(map(_READS_OFFSETS.fullmatch, program.operators))


def _companion_entry(name: str, given: Config, side: str) -> dict[str, Any]:
    entry = {"name": name, "data_type": _given_type(given) or _OFFSETS_TYPE, "dims": given.get("dims") or [-1]}
    if side == "input":  # the backend itself asks for missing offsets, and only if the program needs them
        entry["optional"] = True
    return entry


def _given_type(tensor: Config) -> str | None:
    data_type = tensor.get("data_type", "TYPE_INVALID")
    return None if data_type == "TYPE_INVALID" else str(data_type)


def _is_whole(tensor: Config) -> bool:
    return bool(_given_type(tensor) and tensor.get("dims"))


def _offsets_names(tensor: str, levels: int) -> tuple[str, ...]:
    return tuple(offsets_name(tensor, level) for level in range(levels))


def _companions(config: Config, side: str, specs: tuple[Spec, ...]) -> dict[str, str]:
    """Each companion that the configuration lists, with the name of the tensor whose offsets it holds."""
    program_names = {spec.name for spec in specs}
    names = [tensor["name"] for tensor in config.get(side, [])]
    owners = {*names, *program_names} if side == "input" else set(names)  # inputs that are left out get completed
    matches = (_OFFSETS.fullmatch(name) for name in names if name not in program_names)
    return {match[0]: match["tensor"] for match in matches if match and match["tensor"] in owners}


def _listed_offsets(config: Config, side: str, tensor: str, specs: tuple[Spec, ...]) -> tuple[str, ...]:
    listed = [name for name, owner in _companions(config, side, specs).items() if owner == tensor]
    expected = _offsets_names(tensor, len(listed))
    if set(listed) != set(expected):
        raise ServingError(f"the offsets of {side} {tensor} must be {', '.join(expected)}, not {', '.join(listed)}")
    return expected


def completed(config: Config, program: Program) -> dict[str, Any]:
    """The configuration that Triton ends up with."""
    added = completion(config, program)
    whole = dict(config) | added
    for side in ("input", "output"):
        by_name = {tensor["name"]: dict(tensor) for tensor in config.get(side, [])}
        for tensor in added[side]:
            by_name.setdefault(tensor["name"], {}).update(tensor)
        whole[side] = list(by_name.values())
    return whole


def bind(config: Config, side: str, specs: tuple[Spec, ...]) -> list[Port]:
    """The configuration's "input" or "output" tensors, each checked against the program's."""
    given = _given_by_place(config, side, specs)
    batched = takes_batches(config)
    ports = []
    for place, tensor in given.items():
        offsets = _listed_offsets(config, side, tensor["name"], specs)
        shape = _configured_shape(tensor, batched)
        port = Port(tensor["name"], place, shape, specs[place], tensor["data_type"], offsets)
        _check_port(port, side, config)
        ports.append(port)
    absent = [spec.name for place, spec in enumerate(specs) if place not in given]
    if side == "input" and absent:
        raise ServingError(f"the configuration lacks the program's input {', '.join(absent)}")
    return sorted(ports, key=lambda port: port.place)


def _configured_shape(tensor: Config, batched: bool) -> tuple[int, ...]:
    dims = tensor["reshape"].get("shape", []) if "reshape" in tensor else tensor["dims"]
    shape = tuple(int(size) for size in dims)
    return (-1, *shape) if batched else shape


def _check_port(port: Port, side: str, config: Config) -> None:
    """An output's type is checked once it has come out, since a program may declare a wrong one."""
    declared_type = _type(port.spec)
    if side == "input" and port.data_type != declared_type:
        raise ServingError(
            f"input {port.name} is {port.data_type} in the configuration, and {declared_type} in the program"
        )
    if side == "input" and port.offsets and takes_batches(config) and len(port.shape) <= max(1, len(port.spec.shape)):
        raise ServingError(
            f"input {port.name} has offsets, so with max_batch_size its dims need a -1 for its rows: "
            f"{list(port.spec.shape)}"
        )
    for tensor in config.get(side, []):
        if tensor["name"] in port.offsets and (tensor["data_type"] != _OFFSETS_TYPE or len(tensor["dims"]) != 1):
            raise ServingError(f"{side} {tensor['name']} holds offsets, so it must be {_OFFSETS_TYPE} with dims [-1]")


def shapes_agree(configured: tuple[int, ...], in_program: tuple[int, ...]) -> bool:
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
    """The configuration's tensors, by their place among the program's. Companions have none."""
    companions = _companions(config, side, specs)
    tensors = [tensor for tensor in config.get(side, []) if tensor["name"] not in companions]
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
