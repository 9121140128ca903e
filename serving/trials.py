"""The first inferences of a model that is being loaded, and what may be concluded from them.

A made-up input proves something when it works. When it fails, the input may be at fault, and the model is served.
"""

import re
from dataclasses import replace
from pathlib import Path

from checkpoints.formats.blobs import FormatError
from checkpoints.formats.graphs import read_graph
from serving.batches import Batcher, Refusal, Request, Values
from serving.errors import ServingError
from serving.lod import alike, offsets_name
from serving.options import Config, Options
from serving.programs import ProgramFiles
from serving.rows import doubt_about_rows
from serving.samples import far_from, made_up_requests, variations, warm_up_samples
from serving.signature import TYPES, Port, reads_offsets, shapes_agree

_SELECTS_ROWS = re.compile(r"nms|proposals|detection_output|where_index|nonzero|masked_select|unique")
"""Operators whose number of rows depends on the values, and may equal the batch's by chance."""
_ONE_BY_ONE = "so requests are run one by one"
_OVERRULE = 'if rows do not affect each other, the parameter join_requests = "on" joins them'
_GIVE_A_SAMPLE = "a real input as model_warmup in the configuration would settle it"


class Trials:
    """Sets the batcher's `rows_are_independent`, `joins_requests` and `needs_offsets`. Findings go to `warnings`."""

    def __init__(self, batcher: Batcher, files: ProgramFiles, options: Options, warnings: list[str]) -> None:
        program = files.program
        self._program_file = files.path
        self._batcher = batcher
        self._selects_rows = any(_SELECTS_ROWS.search(operator) for operator in program.operators)
        self._reads_offsets = reads_offsets(program)
        self._options = options
        self._warnings = warnings
        self._may_crash = batcher.predictor.survives_crashes

    def run(self, config: Config, model_folder: Path) -> None:
        batcher = self._batcher
        sample = self._first_sample(config, model_folder)
        first = sample or self._first_made_up()
        if first is None:
            batcher.rows_are_independent = batcher.joins_requests = batcher.batched and bool(
                self._options.join_requests
            )
            return
        request, outputs = first
        self._check_outputs(outputs)
        if sample and self._may_crash:  # a sample may be all zeros, on which a wrong oneDNN is often right
            batcher.predictor.forget_sizes()
            self._with_other_values(request)
        self._find_unneeded_offsets(request, outputs)
        if batcher.batched:
            self._settle_joining(request, outputs)
        self._answer(request, risky=False)  # what ran in a fork has warmed nothing here
        if self._selects_rows:  # in noise it may have found nothing, with oneDNN as without
            batcher.predictor.forget_sizes()

    def _answer(self, request: Request, risky: bool = True) -> Values | Refusal:
        inputs = self._batcher.read(request)
        return inputs if isinstance(inputs, Refusal) else self._batcher.alone(inputs, risky)

    def _first_sample(self, config: Config, model_folder: Path) -> tuple[Request, Values] | None:
        """Every sample is run. Triton runs them again, and does not load a model that fails on one."""
        answered = []
        for sample in warm_up_samples(config, self._batcher.inputs, self._batcher.batched, model_folder):
            outputs = self._answer(sample.request)
            if not isinstance(outputs, Refusal):
                answered.append((sample.request, outputs))
            elif sample.is_noise and not outputs.by_onednn:
                self._warnings.append(f"the model_warmup sample {sample.name!r} may fail: {outputs.reason}")
            else:
                raise ServingError(f"the model_warmup sample {sample.name!r} failed: {outputs.reason}")
        return answered[0] if answered else None

    def _first_made_up(self) -> tuple[Request, Values] | None:
        batcher = self._batcher
        usual_shapes = self._options.tensorrt.opt_shape if self._options.tensorrt else {}
        refusals = []
        for request in made_up_requests(batcher.inputs, batcher.batched, usual_shapes, self._may_crash):
            outputs = self._answer(request)
            if not isinstance(outputs, Refusal):
                return request, outputs
            refusals.append(outputs)
        for refusal in refusals:
            if refusal.by_onednn:
                raise ServingError(refusal.reason)
        reason = refusals[0].reason if refusals else "it would be too large"
        self._refuse_what_cannot_work(reason)
        conflicts = "".join(f"; {self._conflict(port)}" for port in self._conflicting_ports())
        consequence = f", {_ONE_BY_ONE}" if batcher.batched and self._options.join_requests is None else ""
        self._warnings.append(
            f"the model is untried{consequence}: a made-up input failed ({reason}){conflicts}; {_GIVE_A_SAMPLE}"
        )
        return None

    def _refuse_what_cannot_work(self, reason: str) -> None:
        """The configuration is at fault, and not the values, if the same values work in the form that is declared."""
        batcher = self._batcher
        conflicting = self._conflicting_ports()
        has_other_sizes = any(size < 0 for port in batcher.inputs for size in port.shape[int(batcher.batched) :])
        without_offsets = [port for port in batcher.inputs if port.spec.lod_level and not port.offsets]
        if without_offsets:
            cause = (
                f"input {without_offsets[0].name} is made of sequences, and the configuration has no room for their "
                "offsets: remove its max_batch_size and its dims, or put a -1 for the rows before its dims"
            )
        elif conflicting and not has_other_sizes:
            cause = self._conflict(conflicting[0])
        else:
            return
        declared = Batcher(batcher.predictor, [port.as_declared() for port in batcher.inputs], batcher.outputs, False)
        for request in made_up_requests(declared.inputs, False, {}, self._may_crash):
            inputs = declared.read(request)
            if not isinstance(inputs, Refusal) and not isinstance(declared.alone(inputs, risky=True), Refusal):
                raise ServingError(f"{cause}; Paddle runs only the program's form ({reason})")

    def _conflicting_ports(self) -> list[Port]:
        ports = self._batcher.inputs
        return [port for port in ports if not port.offsets and not shapes_agree(port.shape, port.spec.shape)]

    def _conflict(self, port: Port) -> str:
        how = " (with the batch dimension that max_batch_size adds)" if self._batcher.batched else ""
        return (
            f"input {port.name} is {list(port.shape)} in the configuration{how}, "
            f"and {list(port.spec.shape)} in the program"
        )

    def _check_outputs(self, outputs: Values) -> None:
        """A shape may depend on the values. A type does not, though a program may declare a wrong one."""
        for port, value in zip(self._batcher.outputs, outputs, strict=True):
            data_type = TYPES.get(value.array.dtype.name, value.array.dtype.name)
            if data_type != port.data_type:
                fault = f"output {port.name} is {port.data_type} in the configuration, and comes out {data_type}"
                if port.data_type != TYPES.get(port.spec.dtype):
                    raise ServingError(fault)
                self._warnings.append(f"{fault}, as which it is sent: the program declares it wrongly")
            if value.lod and value.items != len(value.array) and not port.offsets and not port.spec.lod_level:
                self._warnings.append(
                    f"output {port.name} comes out with offsets that the program does not declare: "
                    f"to get them, list it and {offsets_name(port.name, 0)} as outputs in the configuration"
                )
            if not value.lod and not shapes_agree(port.shape, value.array.shape):
                self._warnings.append(
                    f"output {port.name} is {list(port.shape)} in the configuration, and came out "
                    f"{list(value.array.shape)} in a trial; it is sent as it comes out"
                )

    def _find_unneeded_offsets(self, request: Request, outputs: Values) -> None:
        """A program may declare sequences and never look at them. Then a client need not send any."""
        batcher = self._batcher
        if self._reads_offsets and not self._may_crash:
            return
        for port in [port for port in batcher.inputs if port.offsets]:
            batcher.needs_offsets.remove(port.name)
            without = self._answer({name: array for name, array in request.items() if name not in port.offsets})
            if isinstance(without, Refusal) or not self._alike(_without_lod(without), _without_lod(outputs)):
                batcher.needs_offsets.add(port.name)

    def _settle_joining(self, request: Request, outputs: Values) -> None:
        """The setting overrules the operators, and not a trial that went wrong."""
        batcher, wanted = self._batcher, self._options.join_requests
        doubt = self._doubt_about_joining(request, outputs)
        if doubt:
            batcher.rows_are_independent = False
        elif batcher.declared_rows == 1:  # each row gets a call of its own, so joining gains nothing
            return
        elif not wanted:
            doubt = self._doubt_from_operators()
        batcher.joins_requests = doubt is None and wanted is not False
        if doubt and wanted is not False:
            self._warnings.append(doubt)

    def _doubt_from_operators(self) -> str | None:
        try:
            doubt = doubt_about_rows(read_graph(self._program_file.read_bytes()))
        except (FormatError, OSError):
            return f"the program's operators could not be read, {_ONE_BY_ONE}; {_OVERRULE}"
        if doubt is None:
            return None
        if doubt.mixes:
            self._batcher.rows_are_independent = False
            return f"the operator {doubt.operator} works across the rows of a batch, {_ONE_BY_ONE}"
        return f"the operator {doubt.operator} is not known to keep a batch's rows apart, {_ONE_BY_ONE}; {_OVERRULE}"

    def _doubt_about_joining(self, request: Request, outputs: Values) -> str | None:
        """None if two different requests get the same outputs together as each gets alone."""
        if self._selects_rows and not all(value.lod for value in outputs):
            return f"the program selects rows, and no offsets say whose they are, {_ONE_BY_ONE}"
        second = self._with_other_values(request)
        if second is None:
            return f"no second input was found to try a batch with, {_ONE_BY_ONE}"
        other, other_outputs = second
        joined = self._together(request, other)
        if joined is None:
            return f"a trial batch failed, or gave outputs that are not by row, {_ONE_BY_ONE}; {_GIVE_A_SAMPLE}"
        if not all(map(self._alike, joined, (outputs, other_outputs))) or self._is_swayed(request, outputs):
            return f"a row's answer depends on the rest of its batch, {_ONE_BY_ONE}"
        return None

    def _is_swayed(self, request: Request, outputs: Values) -> bool:
        """Whether its answer changes after a very unlike row. Lower precisions may overflow on one."""
        if self._options.precision != "float32" or not self._may_crash:
            return False
        self._batcher.predictor.compare_again()  # it may be oneDNN that mixes the rows
        joined = self._together(far_from(request, self._batcher.inputs), request)
        if joined is None or not all(len(value.array) for value in joined[1]):  # an empty share is never sent
            return False
        return not self._alike(joined[1], outputs)

    def _together(self, *requests: Request) -> list[Values] | None:
        readable = [inputs for inputs in map(self._batcher.read, requests) if not isinstance(inputs, Refusal)]
        return self._batcher.together(readable, risky=True)

    def _with_other_values(self, request: Request) -> tuple[Request, Values] | None:
        """The first variation of a request that is answered, and its outputs."""
        for other in variations(request, self._batcher.inputs, self._may_crash):
            outputs = self._answer(other)
            if not isinstance(outputs, Refusal):
                return other, outputs
        return None

    def _alike(self, first: Values, second: Values) -> bool:
        exact = self._options.precision == "float32" and self._batcher.predictor.device.is_cpu
        return all(alike(ours, theirs, 1e-3 if exact else 5e-2) for ours, theirs in zip(first, second, strict=True))


def _without_lod(values: Values) -> Values:
    return [replace(value, lod=()) for value in values]
