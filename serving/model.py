"""One instance of a served model, without Triton: loading it, and answering a batch of requests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from checkpoints.checkpoint import Array
from serving.devices import CPU, Device, core_count, device_count, find_device, prepare_device
from serving.errors import ServingError, summary
from serving.options import Config, Options, Shapes, read_options
from serving.predictor import Predictor, in_fixed_batches
from serving.programs import ProgramFiles, find_program, reads_pir
from serving.signature import Port, bind, takes_batches

Request = Mapping[str, Array]
_TRIAL_SIZES = (32, 224, 1)  # for dimensions that the configuration and the program both leave open


@dataclass(frozen=True)
class Refusal:
    reason: str
    invalid: bool
    """Whether the request was at fault, and not the server."""


Outputs = dict[str, Array]
Answer = Outputs | Refusal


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
        self._batched = takes_batches(config)
        self._joins_requests = self._batched
        self._fixed_rows = -1
        """The only batch size that the program takes, or -1."""
        if self._batched:
            self._fixed_rows = max((port.spec.shape[0] for port in self.inputs), default=-1)
        self.calls = self.rows = 0
        """The predictor's calls, and the rows in them, for whoever reads and resets them."""
        self._load(files, options)
        self.calls = self.rows = 0  # the warm-up does not count

    def _load(self, files: ProgramFiles, options: Options) -> None:
        try:
            self._predictor = Predictor(files, self.device, options)
            self._warm_up(options)
        except ServingError as error:
            onednn_by_default = options.onednn is None and not options.ort and options.precision == "float32"
            if not (self.device.is_cpu and onednn_by_default):
                raise
            # Paddle 3.3's oneDNN fails on some graphs, such as Conv2D followed by Upsample.
            self._predictor = Predictor(files, self.device, replace(options, onednn=False))
            self._warm_up(options)
            self.warnings.append(f'oneDNN is off, since with it {error}; the parameter onednn = "off" says so outright')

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
                group = shapes if self._joins_requests else number
                groups.setdefault(group, []).append(number)
        for numbers in groups.values():
            group_answers = self._answer_group([requests[number] for number in numbers])
            answers.update(zip(numbers, group_answers, strict=True))
        return [answers[number] for number in range(len(requests))]

    def _answer_group(self, requests: Sequence[Request]) -> Sequence[Answer]:
        if len(requests) > 1:
            joined = self._attempt(requests)
            if not isinstance(joined, Refusal):
                return joined
        return [self._answer_alone(request) for request in requests]

    def _answer_alone(self, request: Request) -> Answer:
        result = self._attempt([request])
        return result if isinstance(result, Refusal) else result[0]

    def _fault(self, request: Request) -> str | None:
        first_axis = 1 if self._batched else 0  # any number of rows will do
        for port in self.inputs:
            if port.name not in request:
                return f"the input {port.name} is missing"
            array = request[port.name]
            if not array.size:
                return f"the input {port.name} is empty"
            if _sizes_differ(port.spec.shape[first_axis:], array.shape[first_axis:]):
                return f"the input {port.name} is {list(array.shape)}, and the model takes {list(port.spec.shape)}"
        return None

    def _attempt(self, requests: Sequence[Request]) -> list[Outputs] | Refusal:
        try:
            return self._run(requests)
        except Exception as error:  # Paddle maps its C++ errors to many built-in types
            reason = summary(error)
            invalid = isinstance(error, ValueError | IndexError) or "(InvalidArgument)" in reason
            return Refusal(reason, invalid)

    def _run(self, requests: Sequence[Request]) -> list[Outputs]:
        arrays = self._predict([_joined_input(requests, port) for port in self.inputs])
        outputs = {port.name: _padded(arrays[port.place], port) for port in self.outputs}
        if not self._batched:
            return [outputs]
        ends = np.cumsum([len(request[self.inputs[0].name]) for request in requests])
        for name, array in outputs.items():
            if len(array) != ends[-1] and len(requests) > 1:
                raise RuntimeError(f"{name} has {len(array)} rows for {ends[-1]} rows of input")
        parts = {name: np.split(array, ends[:-1]) for name, array in outputs.items()}
        return [{name: rows[number] for name, rows in parts.items()} for number in range(len(requests))]

    def _predict(self, arrays: list[Array]) -> list[Array]:
        rows = len(arrays[0]) if self._batched else 1
        if self._fixed_rows > 0 and rows != self._fixed_rows:
            return in_fixed_batches(self._predict, arrays, self._fixed_rows)
        outputs = self._predictor(arrays)
        self.calls += 1
        self.rows += rows
        return outputs

    def _warm_up(self, options: Options) -> None:
        """Run once, check what comes out, and find whether one row's answer depends on the others."""
        pair, first_outputs = self._first_inference(options)
        for port in self.outputs:
            shape = first_outputs[port.name].shape
            if len(shape) != len(port.shape) or _sizes_differ(port.shape, shape):
                raise ServingError(
                    f"output {port.name} is {list(port.shape)} in the configuration, and came out {list(shape)}"
                )
        if self._batched:
            exact = options.precision == "float32" and self.device.is_cpu
            self._joins_requests = self._rows_are_independent(pair, first_outputs, exact)
            if not self._joins_requests:
                self.warnings.append("a row's answer depends on the rest of its batch, so requests are run one by one")

    def _first_inference(self, options: Options) -> tuple[list[Request], Outputs]:
        """Two random requests of a size that the program takes, and its outputs for the first."""
        random = np.random.default_rng(0)
        usual_shapes = options.tensorrt.opt_shape if options.tensorrt else {}
        for size in _TRIAL_SIZES:
            pair = [self._trial_request(usual_shapes, size, random) for _ in range(2)]
            answer = self._answer_alone(pair[0])
            if not isinstance(answer, Refusal):
                return pair, answer
            reason = answer.reason
        raise ServingError(f"the first inference failed ({reason})")

    def _trial_request(self, usual_shapes: Shapes, size: int, random: np.random.Generator) -> Request:
        request = {}
        for port in self.inputs:
            shape = usual_shapes.get(port.name) or _trial_shape(port, size)
            if self._batched:
                shape = [1, *shape[1:]]
            values = random.uniform(0, 2, shape)  # as integers, 0 and 1: a safe index or mask
            request[port.name] = np.asarray(values > 1 if port.spec.dtype == "bool" else values).astype(port.spec.dtype)
        return request

    def _rows_are_independent(self, pair: list[Request], first_outputs: Outputs, exact: bool) -> bool:
        """Whether two requests get the same outputs together as each gets alone."""
        joined = self._attempt(pair)
        second_outputs = self._answer_alone(pair[1])
        if isinstance(joined, Refusal) or isinstance(second_outputs, Refusal):
            return False
        return all(
            _alike(together[name], alone[name], exact)
            for together, alone in zip(joined, (first_outputs, second_outputs), strict=True)
            for name in alone
        )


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


def _joined_input(requests: Sequence[Request], port: Port) -> Array:
    """One input of all the requests, without the last dimension of 1 that stands for a scalar in Triton."""
    arrays = [request[port.name] for request in requests]
    joined = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
    return joined.reshape(joined.shape[: len(port.spec.shape)])


def _sizes_differ(wanted: Sequence[int], actual: Sequence[int]) -> bool:
    """On the axes that both have. A negative wanted size allows any."""
    return any(want >= 0 and want != size for want, size in zip(wanted, actual, strict=False))


def _trial_shape(port: Port, open_size: int) -> list[int]:
    """The sizes that the configuration or the program fixes. Of the others the first is 1, the rest `open_size`."""
    shape = []
    for axis, (configured, in_program) in enumerate(zip(port.shape, (*port.spec.shape, 1), strict=False)):
        size = max(configured, in_program)
        if size < 0:
            size = 1 if axis == 0 else open_size
        shape.append(size)
    return shape


def _alike(first: Array, second: Array, exact: bool) -> bool:
    if first.shape != second.shape:
        return False
    first = np.nan_to_num(first.astype(np.float64))
    second = np.nan_to_num(second.astype(np.float64))
    tolerance = 1e-3 if exact else 5e-2
    difference = np.abs(first - second).max(initial=0)
    return bool(difference <= tolerance * np.abs(second).max(initial=1e-6))
