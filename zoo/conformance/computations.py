"""An operator or an optimizer's step computed twice from the same inputs: by Paddle in a given mode, and by NumPy."""

import math
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from checkpoints.checkpoint import Array
from checkpoints.formats.blobs import BFLOAT16
from serving.devices import Device
from serving.options import Options
from serving.paddle_import import import_paddle
from serving.predictor import Predictor
from zoo.conformance import references
from zoo.conformance.operators import Operator, Shape, Update
from zoo.core.modes import static_graph

CellMode = Literal["eager", "legacy", "pir", "inference", "onednn"]
"""A graph mode, or the predictor without oneDNN ("inference") and with it."""
PREDICTOR_MODES = ("inference", "onednn")

_PARAMETER_SHAPE = (4, 3)


@dataclass(frozen=True)
class CellOptions:
    """How and where an operator is run."""

    mode: CellMode
    dtype: str
    layout: str
    device: Device


@dataclass(frozen=True)
class Output:
    name: str
    actual: Array
    """Paddle's, widened to float64."""
    expected: Array
    """NumPy's."""


def operator_outputs(operator: Operator, options: CellOptions) -> list[Output]:
    """The operator's output and, unless a predictor runs it, the gradients of its inputs."""
    inputs = _draw(operator.shapes, options.dtype)
    expected = operator.reference(*inputs)
    [upstream] = _draw([expected.shape], options.dtype)
    expected_gradients = [
        references.gradient(operator.reference, inputs, index, upstream)
        for index in range(_gradient_count(operator, options))
    ]
    if options.layout == "NHWC":
        inputs[0] = _channels_last(inputs[0])
        expected = _channels_last(expected)
        upstream = _channels_last(upstream)
        if expected_gradients:
            expected_gradients[0] = _channels_last(expected_gradients[0])

    if options.mode in PREDICTOR_MODES:
        results = _run_predictor(operator, options, inputs)
    else:
        arrays = [*inputs, upstream] if expected_gradients else inputs
        run = _run_eagerly if options.mode == "eager" else _run_statically
        results = run(operator, options, arrays)

    actual, *actual_gradients = map(_widened, results)
    outputs = [Output("output", actual, expected)]
    for index, (of_mean, of_sum) in enumerate(zip(actual_gradients, expected_gradients, strict=True)):
        outputs.append(Output(f"gradient of input {index}", of_mean * upstream.size, of_sum))
    return outputs


def _gradient_count(operator: Operator, options: CellOptions) -> int:
    if options.mode in PREDICTOR_MODES:
        return 0
    return len(operator.shapes) if operator.gradients is None else operator.gradients


def _forward_and_backward(
    operator: Operator, options: CellOptions, tensors: list[Any], differentiate: Callable[..., list[Any]]
) -> list[Any]:
    """The output, then the gradients. `tensors` are the inputs, then the upstream gradient if one is needed."""
    paddle = import_paddle()
    inputs = tensors[: len(operator.shapes)]
    differentiated = inputs[: _gradient_count(operator, options)]
    for tensor in differentiated:
        tensor.stop_gradient = False
    output = operator.run(paddle, options.layout, *inputs)
    if not differentiated:
        return [output]
    upstream = tensors[-1]
    loss = paddle.mean(output * upstream)  # `sum` fails in Paddle 3.3.1's legacy mode, and would fail every cell
    return [output, *differentiate([loss], differentiated)]


def _run_eagerly(operator: Operator, options: CellOptions, arrays: list[Array]) -> list[Array]:
    paddle = import_paddle()
    tensors = [paddle.to_tensor(_narrowed(array, options.dtype)) for array in arrays]
    return [result.numpy() for result in _forward_and_backward(operator, options, tensors, paddle.grad)]


def _run_statically(operator: Operator, options: CellOptions, arrays: list[Array]) -> list[Array]:
    static = import_paddle().static
    program = static.Program()
    executor = static.Executor(options.device.place())
    feed = _feed(arrays, options.dtype)
    with static_graph(static.Scope(), program):
        results = _forward_and_backward(operator, options, _placeholders(feed, options.dtype), static.gradients)
        return list(executor.run(program, feed, results))


def _run_predictor(operator: Operator, options: CellOptions, inputs: list[Array]) -> list[Array]:
    paddle = import_paddle()
    program = paddle.static.Program()
    executor = paddle.static.Executor(options.device.place())
    with static_graph(paddle.static.Scope(), program), tempfile.TemporaryDirectory() as folder:
        tensors = _placeholders(_feed(inputs, options.dtype), options.dtype)
        output = paddle.assign(operator.run(paddle, options.layout, *tensors))
        paddle.static.save_inference_model(f"{folder}/model", tensors, [output], executor, program=program)
        predictor = Predictor(Path(folder), options.device, Options(threads=1, onednn=options.mode == "onednn"))
        return predictor([array.astype(options.dtype) for array in inputs])


def _feed(arrays: list[Array], dtype: str) -> dict[str, Array]:
    return {f"x{index}": _narrowed(array, dtype) for index, array in enumerate(arrays)}


def _placeholders(feed: dict[str, Array], dtype: str) -> list[Any]:
    return [import_paddle().static.data(name, list(array.shape), dtype) for name, array in feed.items()]


def update_outputs(update: Update, options: CellOptions) -> list[Output]:
    """The two parameters after one step of the optimizer."""
    first, second, first_gradient, second_gradient = _draw([_PARAMETER_SHAPE] * 4, options.dtype)
    # A sparse gradient leaves some rows out, and has one twice.
    rows = np.array([3, 0, 3]) if update.sparse else np.arange(len(first))
    row_gradients = first_gradient[: len(rows)]
    dense_gradient = np.zeros_like(first)
    np.add.at(dense_gradient, rows, row_gradients)
    first_step, second_step = update.reference(first, second, dense_gradient, second_gradient)

    run = _step_eagerly if options.mode == "eager" else _step_statically
    actual_first, actual_second = run(update, options, [first, second], [row_gradients, second_gradient], rows)
    return [
        Output("first parameter", _widened(actual_first), first - first_step),
        Output("second parameter", _widened(actual_second), second - second_step),
    ]


def _step_eagerly(
    update: Update, options: CellOptions, values: list[Array], gradients: list[Array], rows: Array
) -> list[Array]:
    paddle = import_paddle()
    tensors = [paddle.to_tensor(_narrowed(gradient, options.dtype)) for gradient in gradients]
    parameters = _parameters(update, values, options.dtype)
    loss = _loss(update, parameters, tensors, paddle.to_tensor(rows))
    loss.backward()
    update.optimizer(paddle, parameters).minimize(loss)
    return [parameter.numpy() for parameter in parameters]


def _step_statically(
    update: Update, options: CellOptions, values: list[Array], gradients: list[Array], rows: Array
) -> list[Array]:
    paddle = import_paddle()
    program = paddle.static.Program()
    startup = paddle.static.Program()
    scope = paddle.static.Scope()
    feed = _feed(gradients, options.dtype)
    with static_graph(scope, program, startup):
        tensors = _placeholders(feed, options.dtype)
        row_tensor = None
        if update.sparse:
            row_tensor = paddle.static.data("rows", list(rows.shape), "int64")
            feed["rows"] = rows
        parameters = _parameters(update, values, options.dtype)
        loss = _loss(update, parameters, tensors, row_tensor)
        update.optimizer(paddle, parameters).minimize(loss)
        executor = paddle.static.Executor(options.device.place())
        executor.run(startup)
        executor.run(program, feed)
        return [np.array(scope.find_var(parameter.name).get_tensor()) for parameter in parameters]


def _parameters(update: Update, values: list[Array], dtype: str) -> list[Any]:
    paddle = import_paddle()
    parameters = []
    for value, need_clip in zip(values, (True, update.second_needs_clip), strict=True):
        initializer = paddle.nn.initializer.Assign(_narrowed(value, dtype))
        attribute = paddle.ParamAttr(initializer=initializer, need_clip=need_clip)
        parameters.append(paddle.create_parameter(list(value.shape), dtype, attr=attribute))
    return parameters


def _loss(update: Update, parameters: list[Any], gradients: list[Any], rows: Any) -> Any:
    """A loss by which each parameter has the given gradient."""
    paddle = import_paddle()
    first, second = parameters
    first_gradient, second_gradient = gradients
    if update.sparse:
        first = paddle.nn.functional.embedding(rows, first, sparse=True)
    return _dot(first, first_gradient) + _dot(second, second_gradient)


def _dot(left: Any, right: Any) -> Any:
    """By way of `mean`, since `sum` fails in Paddle 3.3.1's legacy mode."""
    return import_paddle().mean(left * right) * float(math.prod(right.shape))


def _draw(shapes: Sequence[Shape], dtype: str) -> list[Array]:
    """An array for each shape, in float64, of values that `dtype` holds exactly.

    They are evenly spread and shuffled, so that no two tie for a maximum and none lies on ReLU's corner.
    """
    random = np.random.default_rng(0)
    arrays = []
    for shape in shapes:
        size = math.prod(shape)
        values = (random.permutation(size) + 0.3) * 1.9 / size - 0.95
        arrays.append(values.reshape(shape).astype(dtype).astype(np.float64))
    return arrays


def _channels_last(array: Array) -> Array:
    return array.transpose(0, 2, 3, 1)


def _narrowed(array: Array, dtype: str) -> Array:
    """In `dtype` as Paddle takes it: it keeps bfloat16 in NumPy as uint16."""
    narrow = np.ascontiguousarray(array.astype(dtype))
    return narrow.view(np.uint16) if dtype == "bfloat16" else narrow


def _widened(array: Array) -> Array:
    """What Paddle gave, in float64."""
    if array.dtype == np.uint16:
        array = array.view(BFLOAT16)
    return array.astype(np.float64)
