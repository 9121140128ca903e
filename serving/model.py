"""One instance of a served model, without Triton: loading it, and answering a batch of requests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from checkpoints.checkpoint import Array
from serving.devices import CPU, Device, core_count, device_count, find_device, prepare_device
from serving.errors import ServingError, summary
from serving.options import Config, Options, read_options
from serving.predictor import Predictor
from serving.programs import find_program, reads_pir
from serving.signature import Port, bind

Request = Mapping[str, Array]
_TRIAL_SIZES = (32, 224, 1)  # for dimensions that the configuration and the program both leave open


@dataclass(frozen=True)
class Refusal:
    reason: str
    invalid: bool
    """Whether the request was at fault, and not the server."""


Answer = dict[str, Array] | Refusal


class Model:
    def __init__(self, folder: Path, config: Config, gpu: int | None = None) -> None:
        """`gpu` is the card that Triton gave to a KIND_GPU instance."""
        options, self.warnings = read_options(config)
        prepare_device(options.device)
        self.device = _device(options, gpu)
        options = self._for_this_instance(options, config)
        files = find_program(folder, config.get("default_model_filename", ""), reads_pir())
        self.inputs = bind(config, "input", files.program.inputs)
        self.outputs = bind(config, "output", files.program.outputs)
        self._batched = self._joins = int(config.get("max_batch_size", 0)) > 0
        self._fixed_rows = max((port.spec.shape[0] for port in self.inputs), default=-1) if self._batched else -1
        self.calls = self.rows = 0
        """The predictor's calls, and the rows in them, for whoever reads and resets them."""
        try:
            self._predictor = Predictor(files, self.device, options)
            self._warm_up(options)
        except ServingError as error:
            if not self.device.is_cpu or options != replace(options, onednn=None, ort=False, precision="float32"):
                raise
            # Paddle 3.3's oneDNN fails on some graphs, such as Conv2D followed by Upsample.
            self._predictor = Predictor(files, self.device, replace(options, onednn=False))
            self._warm_up(options)
            self.warnings.append(f'oneDNN is off, since with it {error}; the parameter onednn = "off" says so outright')
        self.calls = self.rows = 0

    def _for_this_instance(self, options: Options, config: Config) -> Options:
        groups = config.get("instance_group", [])
        if not self.device.is_cpu and (options.ort or options.onednn):
            self.warnings.append(f"the CPU accelerators have no effect on {self.device}")
        if self.device.is_cpu and any(group.get("kind") == "KIND_GPU" for group in groups):
            options = replace(options, tensorrt=None)  # it is meant for the other instances
        instances = sum(int(group.get("count", 1)) for group in groups if group.get("kind") != "KIND_GPU")
        return replace(options, threads=options.threads or max(1, core_count() // max(1, instances)))

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        """Requests of like shape share one predictor call. If it fails each runs alone, so only the bad one fails."""
        answers: dict[int, Answer] = {}
        groups: dict[object, list[int]] = {}
        for number, request in enumerate(requests):
            if reason := self._fault(request):
                answers[number] = Refusal(reason, invalid=True)
            else:
                shapes = tuple(request[port.name].shape[1:] for port in self.inputs)
                groups.setdefault(shapes if self._joins else number, []).append(number)
        for numbers in groups.values():
            joined = self._attempt([requests[number] for number in numbers]) if len(numbers) > 1 else None
            for place, number in enumerate(numbers):
                found = [joined[place]] if isinstance(joined, list) else self._attempt([requests[number]])
                answers[number] = found[0] if isinstance(found, list) else found
        return [answers[number] for number in range(len(requests))]

    def _fault(self, request: Request) -> str | None:
        for port in self.inputs:
            if port.name not in request:
                return f"the input {port.name} is missing"
            shape = request[port.name].shape
            if not request[port.name].size:
                return f"the input {port.name} is empty"
            if any(
                0 <= want != size for want, size in list(zip(port.spec.shape, shape, strict=False))[self._batched :]
            ):
                return f"the input {port.name} is {list(shape)}, and the model takes {list(port.spec.shape)}"
        return None

    def _attempt(self, requests: Sequence[Request]) -> list[dict[str, Array]] | Refusal:
        try:
            return self._run(requests)
        except Exception as error:  # Paddle maps its C++ errors to many built-in types
            reason = summary(error)
            return Refusal(reason, isinstance(error, ValueError | IndexError) or "(InvalidArgument)" in reason)

    def _run(self, requests: Sequence[Request]) -> list[dict[str, Array]]:
        arrays = [
            np.concatenate([request[port.name] for request in requests])
            if len(requests) > 1
            else requests[0][port.name]
            for port in self.inputs
        ]
        outputs = self._predict(
            [
                array.reshape(array.shape[: len(port.spec.shape)])
                for port, array in zip(self.inputs, arrays, strict=True)
            ]
        )
        named = {port.name: _padded(outputs[port.place], port) for port in self.outputs}
        if not self._batched:
            return [named]
        ends = np.cumsum([len(request[self.inputs[0].name]) for request in requests])
        for name, array in named.items():
            if len(array) != ends[-1] and len(requests) > 1:
                raise RuntimeError(f"{name} has {len(array)} rows for {ends[-1]} rows of input")
        parts = {name: np.split(array, ends[:-1]) for name, array in named.items()}
        return [{name: rows[number] for name, rows in parts.items()} for number in range(len(requests))]

    def _predict(self, arrays: list[Array]) -> list[Array]:
        rows, size = len(arrays[0]) if self._batched else 1, self._fixed_rows
        if size > 0 and rows != size:  # a program exported for one batch size gets whole batches of that size
            picks = (np.arange(start, start + size).clip(max=rows - 1) for start in range(0, rows, size))
            chunks = [self._predict([array[pick] for array in arrays]) for pick in picks]
            return [np.concatenate(parts)[:rows] for parts in zip(*chunks, strict=True)]
        outputs = self._predictor(arrays)
        self.calls, self.rows = self.calls + 1, self.rows + rows
        return outputs

    def _warm_up(self, options: Options) -> None:
        """Run once, check what comes out, and find whether one row's answer depends on the others."""
        random, usual = np.random.default_rng(0), options.tensorrt.opt_shape if options.tensorrt else {}
        for size in _TRIAL_SIZES:
            pair = [
                {port.name: _trial(port, usual.get(port.name), size, self._batched, random) for port in self.inputs}
                for _ in range(2)
            ]
            alone = self._attempt(pair[:1])
            if isinstance(alone, list):
                break
        else:
            raise ServingError(f"the first inference failed ({alone.reason})")  # type: ignore[union-attr]
        for port in self.outputs:
            found = alone[0][port.name].shape
            if len(found) != len(port.shape) or any(
                0 <= want != got for want, got in zip(port.shape, found, strict=True)
            ):
                raise ServingError(
                    f"output {port.name} is {list(port.shape)} in the configuration, and came out {list(found)}"
                )
        if self._batched:
            joined, second = self._attempt(pair), self._attempt(pair[1:])
            exact = options.precision == "float32" and self.device.is_cpu
            self._joins = (
                isinstance(joined, list)
                and isinstance(second, list)
                and all(
                    _alike(a[name], b[name], exact) for a, b in zip(joined, alone + second, strict=True) for name in b
                )
            )
            if not self._joins:
                self.warnings.append("a row's answer depends on the rest of its batch, so requests are run one by one")


def _device(options: Options, gpu: int | None) -> Device:
    if gpu is None:
        return find_device(options.device or CPU)
    rocm = device_count(Device("dcu").entry) is not None
    device = find_device(Device("dcu" if rocm else "gpu", gpu))
    if options.device and find_device(options.device) != device:
        raise ServingError(f"the parameter device says {options.device}, and the instance group {device}")
    return device


def _padded(array: Array, port: Port) -> Array:
    return array[..., None] if array.ndim == len(port.shape) - 1 else array


def _trial(port: Port, usual: list[int] | None, size: int, batched: bool, random: np.random.Generator) -> Array:
    known = [max(pair) for pair in zip(port.shape, (*port.spec.shape, 1), strict=False)]
    shape = list(usual or [n if n >= 0 else size if axis else 1 for axis, n in enumerate(known)])
    values = random.uniform(0, 2, [1, *shape[1:]] if batched else shape)  # as integers, 0 and 1: a safe index or mask
    return np.asarray(values > 1 if port.spec.dtype == "bool" else values).astype(port.spec.dtype)


def _alike(first: Array, second: Array, exact: bool) -> bool:
    if first.shape != second.shape:
        return False
    first, second = (np.nan_to_num(array.astype(np.float64)) for array in (first, second))
    return bool(np.abs(first - second).max(initial=0) <= (1e-3 if exact else 5e-2) * np.abs(second).max(initial=1e-6))
