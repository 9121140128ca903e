"""A float32 legacy program that has been run on the calibration samples, and can be written with any layers in INT8.

No operator is added. Ranges and the choice of layers are attributes, which Paddle's oneDNN passes read as they load it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.exports import NAMES
from serving.paddle_import import import_paddle
from serving.programs import ProgramFiles
from zoo.core.modes import static_graph
from zoo.deployment.int8.layers import Layer, find_layers
from zoo.deployment.int8.ranges import Magnitudes, Method
from zoo.deployment.int8.rounding import rounded_filters, rounded_matrix


class CalibratedProgram:
    def __init__(self, files: ProgramFiles, batches: Sequence[Array]) -> None:
        self._paddle = paddle = import_paddle()
        names = files.path.with_name(NAMES)
        self._names = names.read_bytes() if names.exists() else None
        self._scope = paddle.static.Scope()
        self._executor = paddle.static.Executor(paddle.CPUPlace())
        with static_graph(self._scope, paddle.static.Program()):
            self._program = paddle.static.deserialize_program(files.path.read_bytes())
            combined = files.parameters.name if files.parameters else None
            paddle.distributed.io.load_persistables(self._executor, str(files.path.parent), self._program, combined)
        self.layers = find_layers(self._program.global_block())
        self._magnitudes: dict[str, Magnitudes] = defaultdict(Magnitudes)
        self.work: dict[Layer, float] = defaultdict(float)
        """Multiply-adds."""
        self._exact = {layer.weights: np.array(self._stored(layer.weights)) for layer in self.layers}
        means = self._observe(batches)
        self._rounded = {
            layer: (rounded_filters if layer.is_convolution else rounded_matrix)(self._exact[layer.weights], mean)
            for layer, mean in means.items()
        }

    def ranges(self, method: Method) -> dict[str, float]:
        """The largest magnitude to keep of each tensor."""
        ranges = {name: method(seen) for name, seen in self._magnitudes.items()}
        # Paddle scales a ReLU's output to 255 levels, but gives a sum its addend's type. A signed one ends at 127.
        halved = {
            residual.activated
            for residual in filter(None, (layer.residual for layer in self.layers))
            if residual.activated and self._magnitudes[residual.addend].is_signed
        }
        return ranges | {name: 2 * ranges[name] for name in halved if not self._magnitudes[name].is_signed}

    def write(self, in_int8: Collection[Layer], ranges: Mapping[str, float], folder: Path) -> None:
        paddle = self._paddle
        for name, weights in (self._exact | {layer.weights: self._rounded[layer] for layer in in_int8}).items():
            self._stored(name).set(weights, paddle.CPUPlace())
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "model.pdmodel").write_bytes(self._marked(in_int8, ranges))
        with static_graph(self._scope, paddle.static.Program()):
            paddle.distributed.io.save_persistables(self._executor, str(folder), self._program, "model.pdiparams")
        if self._names is not None:
            (folder / NAMES).write_bytes(self._names)

    def _marked(self, in_int8: Collection[Layer], ranges: Mapping[str, float]) -> bytes:
        description = self._paddle.base.core.ProgramDesc(self._program.desc)
        block = description.block(0)
        places = {layer.place for layer in in_int8}
        tensors = {name for layer in in_int8 for name in layer.tensors}
        for place in range(block.op_size()):
            operator = block.op(place)
            operator.remove_attr("op_callstack")  # its temporary paths would differ each time
            if place in places:
                operator._set_attr("quantization_type", "post_training")
            else:
                operator._set_attr("skip_quant", 1)
            if wanted := tensors.intersection(operator.output_arg_names()):
                operator._set_attr("out_threshold", max(ranges[name] for name in wanted))
        return bytes(description.serialize_to_string())

    def _observe(self, batches: Sequence[Array]) -> dict[Layer, Array]:
        """Fills the magnitudes and `work`, and returns the mean of each layer's input channels."""
        ranged = sorted({name for layer in self.layers for name in layer.tensors})
        fetched = sorted({*ranged, *(layer.output for layer in self.layers)})
        means = defaultdict(list)
        for values in self._values(fetched, batches) if self.layers else ():
            for name in ranged:
                self._magnitudes[name].add(values[name])
            for layer in self.layers:
                weights, source = self._exact[layer.weights], values[layer.input]
                if layer.is_convolution:
                    means[layer].append(source.mean(axis=(0, 2, 3)))
                    self.work[layer] += values[layer.output].size * weights[0].size
                else:
                    means[layer].append(source.reshape(-1, len(weights)).mean(axis=0))
                    self.work[layer] += values[layer.output].size * len(weights)
        return {layer: np.mean(of_batches, axis=0) for layer, of_batches in means.items()}

    def _values(self, names: list[str], batches: Sequence[Array]) -> Iterator[dict[str, Array]]:
        with static_graph(self._scope, self._paddle.static.Program()):
            program = self._program.clone(for_test=True)
            block = program.global_block()
            (input_name,) = [operator.output("Out")[0] for operator in block.ops if operator.type == "feed"]
            for place in reversed(range(len(block.ops))):
                if block.ops[place].type == "fetch":
                    block._remove_op(place)
            for batch in batches:
                yield dict(zip(names, self._executor.run(program, {input_name: batch}, names), strict=True))

    def _stored(self, name: str) -> Any:
        return self._scope.find_var(name).get_tensor()
