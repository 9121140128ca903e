"""A predictor that does not trust oneDNN, which may raise, crash or be wrong, and may do so at only some sizes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from serving.devices import CPU, Device
from serving.errors import ServingError, summary
from serving.forks import CrashError, in_a_fork
from serving.heartbeat import made_progress
from serving.lod import Value, alike, as_array, divides_into, part
from serving.options import Options
from serving.predictor import NEWER_EXPORT_HINT, Predictor, predictor_config
from serving.programs import ProgramFiles

TOLERANCE = 1e-3
"""Between oneDNN's and plain Paddle's outputs, as a share of the largest."""
COMPARED_SIZES = 8
"""So many sizes of a row have their first answer compared. A model with open sizes would pay for it without end."""
_MOST_SIZES = 100_000
_WITHOUT_ORT = "the cure is to remove the ort accelerator"

Shapes = tuple[tuple[int, ...], ...]


class OneDnnError(ServingError):
    """oneDNN, or ONNX Runtime in its place, was asked for outright, and fails where plain Paddle does not."""


class GuardedPredictor:
    """oneDNN builds first in a fork, and there it meets each new size. A size that has passed runs in this process.

    If it fails where plain Paddle works, plain Paddle takes over for good. Where the options ask for oneDNN outright,
    by name or by a lower precision, that is a `OneDnnError` instead. Other devices are not guarded.

    ONNX Runtime is always asked for outright. Its answers are compared too, since a conversion may be wrong, but it
    meets new sizes in this process.

    Args:
        warn: Hears that oneDNN was turned off, or that it is kept though its answers differ.
        switch: How this user turns oneDNN off, for those messages.
    """

    def __init__(
        self, files: ProgramFiles, device: Device, options: Options, warn: Callable[[str], None], switch: str
    ) -> None:
        self.device = device
        self.survives_crashes = device == CPU
        """Whether it can fork. A GPU's context cannot be copied."""
        options = replace(options, ort=options.ort and device.is_cpu)  # a configuration may have instances of both
        self._files = files
        self._options = options
        self._warn = warn
        self._switch = switch
        self._passed: set[Shapes] = set()
        self._compared: set[Shapes] = set()
        self._compares = options.precision == "float32"
        self._plain: Predictor | None = None
        """Built beforehand, since the files may be gone or replaced by the time that it is needed."""
        self._on_trial = device == CPU and options.onednn is not False and not options.ort
        if self._on_trial:
            self._load_both()
        else:
            self._chosen = Predictor(files, device, options)
        if options.ort:
            with suppress(ServingError):  # then there is no second opinion
                self._plain = Predictor(files, CPU, replace(options, ort=False, onednn=False))

    def run(self, inputs: Sequence[Value], risky: bool = False) -> list[Value]:
        """`risky` says that the values themselves may crash Paddle, whatever their size."""
        if self._options.ort:
            return self._run_ort(inputs, risky)
        size = _size_of(inputs)
        if not self._on_trial:
            if risky and self.survives_crashes:
                return in_a_fork(lambda: self._chosen.run(inputs))
            return self._chosen.run(inputs)
        try:
            if size in self._passed and not risky:
                return self._chosen.run(inputs)
            outputs = in_a_fork(lambda: self._chosen.run(inputs))
        except Exception as error:  # Paddle maps its C++ errors to many built-in types
            expected = self._plain_answer(inputs)
            if expected is None:  # the input is at fault
                raise
            self._turn_off(f"on {_described(inputs)} {_failure(error)}")
            return expected
        outputs = self._compared_with_plain(inputs, outputs)
        if len(self._passed) >= _MOST_SIZES:
            self._passed.clear()
        self._passed.add(size)
        return outputs

    def forget_sizes(self) -> None:
        """Have the next answers tried and compared again, since those so far proved little."""
        self._passed.clear()
        self.compare_again()

    def compare_again(self) -> None:
        """Have the next answer that is tried in a fork compared with plain Paddle's, whatever its size."""
        self._compared.clear()

    def _run_ort(self, inputs: Sequence[Value], risky: bool) -> list[Value]:
        try:
            outputs = in_a_fork(lambda: self._chosen.run(inputs)) if risky else self._chosen.run(inputs)
        except Exception as error:
            if self._plain_answer(inputs) is None:  # the input is at fault
                raise
            cause = "it crashed" if isinstance(error, CrashError) else summary(error)
            raise OneDnnError(f"ONNX Runtime fails on {_described(inputs)} ({cause}); {_WITHOUT_ORT}") from None
        return self._compared_with_plain(inputs, outputs)

    def _load_both(self) -> None:
        files, options = self._files, self._options
        files.verify()
        predictor_config(files, CPU, options)  # a setting that is not to be had is no fault of oneDNN's
        refusal = None
        try:
            self._plain = Predictor(files, CPU, replace(options, onednn=False, precision="float32"))
        except ServingError as error:  # some operators exist only in oneDNN
            refusal = error
        try:
            in_a_fork(lambda: bool(Predictor(files, CPU, options)))
        except (ServingError, CrashError) as error:
            if refusal:
                raise refusal from None
            self._turn_off(_failure(error).replace(f"{files.path.parent}/", "").removesuffix(NEWER_EXPORT_HINT))
        else:
            self._chosen = Predictor(files, CPU, options)

    def _plain_answer(self, inputs: Sequence[Value]) -> list[Value] | None:
        """None if plain Paddle has none."""
        plain = self._plain
        made_progress()  # the second opinion gets the time for a batch afresh
        try:
            return in_a_fork(lambda: plain.run(inputs)) if plain else None
        except Exception:  # Paddle maps its C++ errors to many built-in types
            return None

    def _compared_with_plain(self, inputs: Sequence[Value], outputs: list[Value]) -> list[Value]:
        """The outputs to give: the accelerator's, unless they prove wrong."""
        row_size = tuple(tuple(value.array.shape[1:]) for value in inputs)
        if not self._compares or row_size in self._compared or len(self._compared) >= COMPARED_SIZES:
            return outputs
        self._compared.add(row_size)
        if self._last_row_agrees(inputs, outputs):
            return outputs
        expected = self._plain_answer(inputs)
        if expected is None or _agree(outputs, expected):
            return outputs
        fault = f"the answer for {_described(inputs)} differs from plain Paddle's"
        if self._options.ort:
            self._compares = False
            self._warn(f"ONNX Runtime stays on, as its accelerator asks, but {fault}; {_WITHOUT_ORT}")
            return outputs
        if self._demand():
            self._compares = False
            self._warn(f"oneDNN stays on, as {self._demand()} asks, but {fault}; {self._switch} turns it off")
            return outputs
        self._turn_off(fault)
        return expected

    def _last_row_agrees(self, inputs: Sequence[Value], outputs: list[Value]) -> bool:
        """A short cut, since plain Paddle is slow on a large batch. False proves nothing: rows may interact."""
        if not inputs or not all(len(value.array.shape) > 1 and not value.lod for value in inputs):
            return False
        rows = inputs[0].array.shape[0]
        if rows < 2 or any(value.array.shape[0] != rows for value in inputs):
            return False
        if not all(divides_into(value, rows) for value in outputs):
            return False
        last_row = [Value(as_array(value.array)[rows - 1 :]) for value in inputs]
        expected = self._plain_answer(last_row)
        return expected is not None and _agree([part(value, rows - 1, rows) for value in outputs], expected)

    def _demand(self) -> str | None:
        """The setting that asks for oneDNN outright, if any."""
        if self._options.precision != "float32":
            return f"precision {self._options.precision}"
        return "its setting" if self._options.onednn else None

    def _turn_off(self, fault: str) -> None:
        if demand := self._demand():
            cure = self._switch if self._options.precision == "float32" else f"precision float32 with {self._switch}"
            raise OneDnnError(f"oneDNN is on, as {demand} asks, and with it {fault}; the cure is {cure}")
        assert self._plain is not None
        self._chosen = self._plain
        self._on_trial = False
        self._warn(f"oneDNN is off, since with it {fault}; {self._switch} says so outright")


def _size_of(inputs: Sequence[Value]) -> Shapes:
    return tuple((*value.array.shape, *map(len, value.lod)) for value in inputs)


def _agree(outputs: list[Value], expected: list[Value]) -> bool:
    return all(alike(ours, theirs, TOLERANCE) for ours, theirs in zip(outputs, expected, strict=True))


def _described(inputs: Sequence[Value]) -> str:
    return "the input " + " and ".join(str(list(value.array.shape)) for value in inputs)


def _failure(error: Exception) -> str:
    return str(error) if isinstance(error, ServingError | CrashError) else f"Paddle failed ({summary(error)})"
