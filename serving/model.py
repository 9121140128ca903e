"""One instance of a served model, without Triton: loading it, and answering a batch of requests."""

from collections.abc import Sequence
from pathlib import Path

from serving.batches import Batcher, Outputs, Request, Values
from serving.batches import Refusal as Refusal
from serving.guard import GuardedPredictor
from serving.options import Config, read_options
from serving.placement import place
from serving.programs import find_program, reads_pir
from serving.queues import without_queue_limit
from serving.signature import bind, takes_batches
from serving.trials import Trials

Answer = Outputs | Refusal
_SWITCH = 'the parameter onednn = "off"'


class Model:
    """`warnings` holds what its user should know. More may be added as it answers."""

    def __init__(self, folder: Path, config: Config, gpu: int | None = None) -> None:
        """`folder` is the version's. `gpu` is the card that Triton gave to the instance, whether asked to or not."""
        options, self.warnings = read_options(without_queue_limit(config))
        self.device, options = place(folder, config, options, gpu, self.warnings)
        files = find_program(folder, config.get("default_model_filename", ""), reads_pir())
        self.inputs = bind(config, "input", files.program.inputs)
        self.outputs = bind(config, "output", files.program.outputs)
        predictor = GuardedPredictor(files, self.device, options, self.warnings.append, _SWITCH)
        self._batcher = Batcher(predictor, self.inputs, self.outputs, takes_batches(config))
        Trials(self._batcher, files, options, self.warnings).run(config, folder.parent)
        self.reset_counts()

    @property
    def calls(self) -> int:
        """Of the predictor, since `reset_counts`."""
        return self._batcher.calls

    @property
    def rows(self) -> int:
        """In those calls."""
        return self._batcher.rows

    def reset_counts(self) -> None:
        self._batcher.calls = self._batcher.rows = 0

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        """Requests of like shape share one predictor call. If it fails each runs alone, so only the bad one fails."""
        results: dict[int, Values | Refusal] = {}
        groups: dict[object, dict[int, Values]] = {}
        for number, request in enumerate(requests):
            inputs = self._batcher.read(request)
            if isinstance(inputs, Refusal):
                results[number] = inputs
            else:
                groups.setdefault(self._group_of(inputs) or number, {})[number] = inputs
        for group in groups.values():
            results.update(zip(group, self._run_group(list(group.values())), strict=True))
        in_order = [results[number] for number in range(len(requests))]
        return [result if isinstance(result, Refusal) else self._batcher.write(result) for result in in_order]

    def _group_of(self, inputs: Values) -> object:
        """What requests must have in common to be joined. None for one that runs alone."""
        if not self._batcher.joins_requests or len({value.items for value in inputs}) > 1:
            return None
        return tuple((value.array.shape[1:], len(value.lod)) for value in inputs)

    def _run_group(self, requests: list[Values]) -> list[Values | Refusal]:
        shares = self._batcher.together(requests) if len(requests) > 1 else None
        if shares is None:
            return [self._batcher.alone(request) for request in requests]
        # Alone, a request in which nothing is found gets Paddle's mark for that. It must get the same here.
        return [
            share if all(len(value.array) for value in share) else self._batcher.alone(request)
            for request, share in zip(requests, shares, strict=True)
        ]
